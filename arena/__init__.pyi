# The public names. Editors and type checkers read this, and so does `__init__.py`.

from .agreement.results import Comparison as Comparison, Comparisons as Comparisons
from .core.content import Output as Output, Prompt as Prompt
from .core.errors import (
    ArenaError as ArenaError,
    InputError as InputError,
    JudgeError as JudgeError,
    VerdictError as VerdictError,
)
from .core.media import Media as Media
from .core.verdicts import Verdict as Verdict
from .jobs.audit.results import Audit as Audit
from .jobs.best.best import (
    best_of as best_of,
    best_of_async as best_of_async,
    best_of_batch as best_of_batch,
    best_of_batch_async as best_of_batch_async,
)
from .jobs.best.job import best as best
from .jobs.best.results import Selection as Selection
from .jobs.best.rewards import PairwiseReward as PairwiseReward
from .jobs.best.stream import (
    best_of_stream as best_of_stream,
    best_of_stream_async as best_of_stream_async,
)
from .jobs.demo.job import demo as demo
from .jobs.export import export as export
from .jobs.importing import import_ as import_
from .jobs.leaderboard import leaderboard as leaderboard
from .jobs.run import dry_run as dry_run, run as run, run_async as run_async
from .jobs.status import status as status
from .jobs.study.answers import study_import as study_import
from .jobs.study.plan import study_plan as study_plan
from .jobs.study.results import study_results as study_results
from .jobs.train.job import train as train
from .judges.interface import Judge as Judge
from .judges.loading import load_judge as load_judge
from .ranking.results import (
    HeadToHead as HeadToHead,
    Leaderboard as Leaderboard,
    Standing as Standing,
)
from .report.audit import audit as audit
from .report.compare import compare as compare
from .report.document import write_report as write_report
from .report.study_pack import study_export as study_export
from .suites.grasp.reward import GraspReward as GraspReward
from .suites.mpie.scoring import mesh as mesh
from .viewer.job import serve as serve, view as view

__version__: str
