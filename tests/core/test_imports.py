import subprocess
import sys

SCRIPT = """
import sys, threading, numpy
from arena.ranking.fit import fit

threading.Thread(target=threading.Event().wait, daemon=True).start()
found = fit([0, 1, 0, 0], [1, 2, 2, 2], [1, 1, 0, 1], n_models=3).strengths
assert not {"scipy.stats", "scipy.optimize"} & sys.modules.keys()
import choix
assert choix.kendalltau_dist([1, 2, 3], [3, 2, 1]) == 3
wins = numpy.array([[0, 1, 1], [0, 0, 1], [1, 0, 0]])
assert (found == choix.ilsr_pairwise_dense(wins)).all()
"""


def test_a_fit_is_choixs_but_spares_its_slow_imports_and_leaves_it_whole():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
