"""Ratings, intervals and agreement. Pure: no HTTP, SQL or files."""

import numpy as np

from arena.core.imports import defer

# SciPy names all that NumPy has, which would load a Fortran compiler's front end and unittest.
defer(np, "f2py", "testing")
