"""Measuring judges against people's choices."""
