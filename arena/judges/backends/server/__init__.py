"""Judging through an OpenAI-compatible server, vLLM above all."""
