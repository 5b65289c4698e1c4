"""The `local:MODEL` back end: transformers in this process, or in the actors of a Ray cluster."""

from arena.judges.backends.local.chat import LocalChat as local_chat

__all__ = ["local_chat"]
