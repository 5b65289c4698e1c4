"""`arena compare`. It stands above the other jobs because it may draw a figure."""

import logging

from arena.agreement.results import Comparisons
from arena.core.options import public
from arena.jobs.compare import compare_all
from arena.jobs.options import CompareOptions

log = logging.getLogger(__name__)


@public(CompareOptions, "*sources")
def compare(options: CompareOptions) -> Comparisons:
    """Compare each source with each later one, which is its reference, as `arena compare` does.

    A source may also be a DataFrame or a Leaderboard. A pack of mesh scores, or "DATABASE#mesh",
    stands for each of its axes.
    """
    found = compare_all(options)
    if options.plot:
        from arena.report.comparisons_plot import save_scatter

        save_scatter(found.comparisons, options.plot, found.all_notes)
        log.info("Wrote %s.", options.plot)
    return found
