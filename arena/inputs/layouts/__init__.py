"""The ways that outputs are arranged on disk."""
