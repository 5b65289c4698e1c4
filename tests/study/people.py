"""Made-up raters, who answer a study's tasks."""

import numpy as np
import pandas as pd

from arena.storage.studies import load_study, load_tasks


def answers_of(db, order, *, slips=0.0, seed=0, **habits):
    """Careful raters like the models in `order`. A habit is `rater_1="left"`, or "random"."""
    rng, order, rows = np.random.default_rng(seed), [*order, ""], []
    for task in load_tasks(db, load_study(db)):
        left = order.index(task.first_model) < order.index(task.second_model)
        if task.first_model and task.second_model and rng.random() < slips:
            left = not left
        habit = habits.get(task.rater.replace("-", "_"))
        left = {None: left, "left": True, "random": rng.random() < 0.5}[habit]
        rows.append((task.task, task.rater, "left" if left else "right", rng.integers(3, 9)))
    return pd.DataFrame(rows, columns=["task", "rater", "choice", "seconds"])
