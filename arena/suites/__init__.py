"""A folder for each published system, with its files, scores, judges and commands.

`import arena` loads each folder's `__init__.py`, so those import the rest only inside methods.
"""

from arena.suites import genarena, grasp, mmrb2, mpie

SUITES = (mpie.SUITE, grasp.SUITE, genarena.SUITE, mmrb2.SUITE)
