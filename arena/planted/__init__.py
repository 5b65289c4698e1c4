"""Planted faults: damage to a copy of an output, so that the better of the two is known."""
