"""How much of the job was seen, and what was not, in words for the terminal and the page."""

from collections.abc import Iterator

from memfit._report import problems
from memfit._report.schema import CaughtError, Coverage, Report, known
from memfit._report.text import counted, is_real, place, places, printable, size

_ERRORS_SHOWN = 3
_STEP_KINDS = {
    "optimizer": "an optimizer step",
    "backward": "a backward pass",
    "forward": "a forward call",
}
_UNREACHED = {
    "abandoned": "an error left the code around it",
    "undecided": "memfit could not tell whether the real run gets there",
    "ahead": "the job had not got that far",
}
_DOUBTS = {
    "unforeseen_sizes": "sizes in the loop at {at} may vary in a way that memfit cannot foresee, "
    "so a skipped iteration may need more",
    "unread_data": "the batches at {at} vary in size, and one that was not looked at may be larger",
    "fragmentation": "sizes vary in the loop at {at}, and the fit is close enough for the skipped "
    "ones to fragment the cache",
    "missed_peak": "the loop at {at} keeps memory and did not go on as foreseen, so a skipped "
    "iteration may have had the highest peak",
}
_RUN_ALL = "--steps all runs every step, to the job's end"

Row = tuple[str, str]


def rows(report: Report) -> list[Row]:
    """What stands beside the verdict: why the job may need more than the figures say."""
    coverage = report["coverage"]
    if is_real(report):
        return []
    if oom := report["oom"]:
        if oom["requested_bytes"] is None:
            return list(_shortfalls(report, coverage))
        unlimited = oom["unlimited_coverage"]
        return list(_shortfalls(report, unlimited)) if unlimited and oom["needed_bytes"] else []
    shown = report["verdict"] == "fits" or coverage["stopped_by"] == "limit"
    return list(_shortfalls(report, coverage)) if shown else []


def _shortfalls(report: Report, coverage: Coverage) -> Iterator[Row]:
    if coverage["complete"]:
        return
    if stopped := _stopped(report, coverage):
        yield "Stopped", stopped
    for error in coverage["caught_errors"][:_ERRORS_SHOWN]:
        yield "Error", f"the job caught {_error(error)}"
    if "caught_error" in coverage["reasons"] and not coverage["unreached"]:
        yield "Not reached", "whatever that error cut short: the job never called its model again"
    for reason, why in _UNREACHED.items():
        if lines := [line for line in coverage["unreached"] if line["reason"] == reason]:
            yield "Not reached", f"{places(lines, 8)}: {why}"
    for doubt in coverage["doubts"]:
        yield "In doubt", _DOUBTS[doubt["reason"]].format(at=place(doubt))
    if "projected_growth" in coverage["reasons"]:
        kept = size(coverage["projected_growth_bytes"])
        yield (
            "In doubt",
            f"skipped iterations would keep {kept} (modelled), which leaves no room to copy it, as "
            "torch.cat does",
        )
    if further := _further(report, coverage):
        yield "To see more", further


def _stopped(report: Report, coverage: Coverage) -> str | None:
    budget = report["coverage"]["budget_seconds"]
    causes = {
        "time_budget": "the time budget" + (f" of {budget:g} s" if budget else "") + " ran out",
        "timeout": "the time limit ran out",
        "interrupted": "it was interrupted",
        "step_limit": "it reached the limit on steps",
        "stopped_early": "its steps had begun to repeat",
        "overflow": "its growth had filled the card",
        "error": "it failed",
    }
    if "snapshot" in coverage["reasons"]:
        return "a snapshot holds only a part of a job's history"
    cause = next((text for reason, text in causes.items() if reason in coverage["reasons"]), None)
    if cause is None:
        return None
    done, planned = (
        known(coverage["steps_run"]) + coverage["steps_skipped"],
        coverage["steps_planned"],
    )
    when = f"after step {done:,}" if done else "before its first step"
    if done and planned is not None:
        when += f" of {'at least ' * coverage['steps_planned_is_lower_bound']}{planned:,}"
    where = f", at {place(coverage['stopped_at'])}" if coverage["stopped_at"] else ""
    run = "" if coverage is report["coverage"] else "the run without a limit, "
    return f"{run}{when}{where}: {cause}"


def _further(report: Report, coverage: Coverage) -> str | None:
    reasons = set(coverage["reasons"])
    if "model" in report or reasons & {"snapshot", "interrupted"}:
        return None
    if "stopped_early" in reasons:
        return "predict the job again"
    if reasons & {"time_budget", "timeout"}:
        return "give it longer with --timeout SECONDS, or shorten the job's data or schedule"
    if "step_limit" in reasons:
        return "without --steps, memfit follows the job to its end"
    return _RUN_ALL if coverage["iterations_skipped"] else None


def _error(error: CaughtError) -> str:
    return f"{printable(problems.first_line(error['detail']))} at {place(error)}"


def _of_the_figures(report: Report) -> Coverage:
    oom = report["oom"]
    if oom and (oom["needed_bytes"] or not oom["needed_is_lower_bound"]):
        return oom["unlimited_coverage"] or report["coverage"]
    return report["coverage"]


def reserve_is_lower_bound(report: Report) -> bool:
    return bool(_of_the_figures(report)["reserve_is_lower_bound"])


def notes(report: Report) -> Iterator[str]:
    coverage = _of_the_figures(report)
    run = "" if coverage is report["coverage"] else "The figures are from a run without a limit. "
    yield run + _summary(report, coverage)
    if report["coverage"]["skipping_failed"]:
        yield "Skipping could have decided the verdict, so the job was run again with every step."
    if coverage["reserve_is_lower_bound"]:
        yield (
            "Skipped iterations had other sizes or kept tensors, and would have changed the "
            "cache: the reserve is a lower bound."
        )
    yield from bearing_on_verdict(report)


def bearing_on_verdict(report: Report) -> Iterator[str]:
    coverage = _of_the_figures(report)
    for data in coverage["sampled_data"]:
        seen, total = data["batches_seen"], data["batches"]
        yield (
            f"Looked at {seen:,} of the {total:,} batches at {place(data)} "
            f"({100 * seen / total:.3g}%), to find the largest."
        )
    if coverage["complete"] and report["verdict"] != "unknown":
        for error in coverage["caught_errors"][:_ERRORS_SHOWN]:
            yield f"The job caught {_error(error)}, and went on."


def in_brief(report: Report) -> str:
    coverage = _of_the_figures(report)
    run, skipped = known(coverage["steps_run"]), coverage["steps_skipped"]
    text = f"covered {counted(run + skipped, 'step')}" + f", of which {run:,} ran" * bool(skipped)
    return text + ", with no limit" * (coverage is not report["coverage"])


def _summary(report: Report, coverage: Coverage) -> str:
    run, skipped = known(coverage["steps_run"]), coverage["steps_skipped"]
    text = f"Covered {counted(run + skipped, 'step')}"
    if "model" in report:
        return text + ("; memory had settled." if coverage["stopped_by"] == "settled" else ".")
    if report["engine"] == "snapshot":
        return f"{text} of the snapshot's history."
    if run:
        text += f" (a step ends with {_STEP_KINDS[coverage['step_kind']]})"
    where = f" at {place(coverage['stopped_at'])}" if coverage["stopped_at"] else ""
    endless = report["engine"] != "measured" and "stopped_early" not in coverage["reasons"]
    settled = "Its steps could show nothing new" if endless else "Memory had settled"
    text += {
        "end": ", to the job's own end.",
        "settled": f". {settled}, so the job was stopped{where}.",
        "limit": f", until the job was stopped{where}.",
        "oom": ", until memory ran out.",
        "error": ", until the job failed.",
        "overflow": ", until its growth was seen to fill the card.",
    }[coverage["stopped_by"]]
    if skipped:
        text += f" {run:,} ran, and {skipped:,} that could show nothing new were skipped."
    elif coverage["iterations_skipped"]:
        text += f" Skipped {counted(coverage['iterations_skipped'], 'iteration')} of its loops."
    if coverage["stopped_by"] != "end" and coverage["backward_seen"]:
        text += "" if coverage["evaluation_seen"] else " No evaluation was seen."
    return text
