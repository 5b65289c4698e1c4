"""What runs a judge's model: a server, transformers or a Ray cluster."""
