"""Rank generative models with a pairwise judge.

The names in `__init__.pyi` are the whole public API. Every module of this package is internal.
"""

import lazy_loader as _lazy

from arena.judges import registry as _judges
from arena.suites import SUITES as _SUITES

__version__ = "0.3.0"

# Each is loaded on first use, so that `import arena` and `arena --help` stay instant.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)

for _suite in _SUITES:
    _judges.offer(_suite.judges)
