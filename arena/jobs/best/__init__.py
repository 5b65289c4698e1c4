"""Judging inside a caller's own loop: best-of-N, and rewards for groups of completions."""
