"""The `local:MODEL` back end: transformers in this process, or in the actors of a Ray cluster."""
