"""Matrices of wins, with the models across and down."""

import numpy as np
import pandas as pd

from arena.core.evidence import Evidence
from arena.inputs.table import Table
from arena.inputs.votes import read_votes


def is_matrix(table: Table) -> bool:
    """Whether the first column lists the same models as the rest of the header."""
    first, *models = table.columns
    return len(models) == len(table) > 1 and set(table.texts(first)) == set(models)


def read_matrix(table: Table, *, are_counts: bool) -> Evidence:
    """Each cell counts the wins of its row over its column, with half a win for a tie."""
    models = np.array(table.texts(table.columns[0]), dtype=object)
    wins = np.nan_to_num(np.column_stack([table.numbers(model) for model in models]))
    halves = wins % 1
    is_whole = np.isin(halves, (0, 0.5)).all() and (halves == halves.T).all()
    is_symmetric = len(models) > 2 and (wins == wins.T).all()
    if not is_whole or is_symmetric or wins.diagonal().any():
        raise table.refuse(
            "is a matrix of models, but not of their wins",
            settle="A cell must count how often its row beat its column. Rates do not say how "
            "many votes there were, so give the counts or the votes.",
        )
    if not are_counts and set(np.unique(wins + wins.T)) == {0, 100}:
        raise table.refuse(
            "may hold percentages, since each pair adds up to 100",
            settle="If the cells count wins, add #wins to its name. If not, give the counts.",
        )
    a, b = np.triu_indices(len(models), 1)
    pairs = {"model_a": models[a], "model_b": models[b], "ties": halves[a, b] * 2}
    pairs |= {"wins_a": np.floor(wins[a, b]), "wins_b": np.floor(wins[b, a])}
    return read_votes(Table(pd.DataFrame(pairs, table.rows.index[a]), table.name))
