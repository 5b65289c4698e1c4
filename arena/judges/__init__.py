"""Judges: their interface and options, the runner that drives them, and the back ends."""
