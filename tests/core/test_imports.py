import subprocess
import sys

SCRIPT = """
import sys, pandas, arena
votes = {"model_a": ["x", "y", "x"], "model_b": ["y", "z", "z"], "winner": ["a", "a", "b"]}
arena.leaderboard(pandas.DataFrame(votes))
assert "choix" in sys.modules and not {"scipy.stats", "scipy.optimize"} & sys.modules.keys()
import choix
assert choix.kendalltau_dist([1, 2, 3], [3, 2, 1]) == 3
"""


def test_a_board_spares_choixs_slow_imports_and_leaves_it_whole():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
