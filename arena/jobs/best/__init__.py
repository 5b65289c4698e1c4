"""The judge inside someone else's loop: best-of-N, and rewards for groups of completions."""
