"""The public `audit`, which is here since it may write a page."""

from typing import TYPE_CHECKING

from arena.core.errors import InputError
from arena.core.options import public
from arena.core.writing import check_replaceable, replacing
from arena.jobs.audit.job import audit_against_people
from arena.jobs.audit.options import AuditOptions
from arena.jobs.audit.planted import PlantedAudit, audit_planted

if TYPE_CHECKING:
    from arena.jobs.audit.results import Audit
    from arena.jobs.run import Plan


@public(AuditOptions, "benchmark")
def audit(options: AuditOptions) -> "Audit | PlantedAudit | Plan":
    """Measure a judge against people's choices or on `planted` faults, as `arena audit` does.

    With `db=None` no verdict is kept. Failed calls do not raise: they are counted in the result's
    `failed`.
    """
    if not options.planted:
        return audit_against_people(options)
    if options.out and options.out.suffix.lower() != ".html":
        raise InputError(f"With --planted, --out is a page. End {options.out} with .html.")
    check_replaceable(options.out)
    result = audit_planted(options)
    if options.out and isinstance(result, PlantedAudit):
        from arena.report.planted import planted_page

        with replacing(options.out) as draft:
            draft.write_text(planted_page(result), "utf-8")
    return result
