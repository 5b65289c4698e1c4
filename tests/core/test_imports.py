import subprocess
import sys

SCRIPT = """
import sys, threading, numpy
from arena.ranking.fit import fit

threading.Thread(target=threading.Event().wait, daemon=True).start()
found = fit([0, 1, 0, 0], [1, 2, 2, 2], [1, 1, 0, 1], n_models=3).strengths
assert not {"scipy.stats", "scipy.optimize", "numpy.f2py", "numpy.testing"} & sys.modules.keys()
import choix
assert choix.kendalltau_dist([1, 2, 3], [3, 2, 1]) == 3
wins = numpy.array([[0, 1, 1], [0, 0, 1], [1, 0, 0]])
numpy.testing.assert_array_equal(found, choix.ilsr_pairwise_dense(wins))
"""


def test_a_fit_is_choixs_but_spares_slow_imports_and_leaves_the_libraries_whole():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
