"""The section on how much of a difference is left under each control."""

from collections.abc import Iterator, Sequence

from vev_assets.core.names import list_names
from vev_assets.report.blocks import Block, Bullets, Heading, Table
from vev_assets.report.diagnostics import CAUSE_NAMES, Cause, Control
from vev_assets.report.formatting import number, with_interval
from vev_assets.report.schema import Comparison, Verdict
from vev_assets.report.sections.verdicts import against

_TITLES = {Cause.FORMAT: "format", Cause.PRIOR: "answer prior", Cause.BLIND: "blind", Cause.FLAGGED: "flagged items"}
_LEGEND = (
    "The four controls each give what is left of the difference, in percentage points. They overlap, so they do not "
    "add up. Format keeps the items that both answered readably. Answer prior removes each side's liking for certain "
    "letters, or for yes or no. Blind subtracts the difference without the image. Flagged items leaves out those in "
    'the training data, as the verdict does. "Of" gives the difference that a control starts from, where it has other '
    "items or goes by plain accuracy. Probability is the change in the probability of the right answer."
)


def section(comparisons: Sequence[Comparison]) -> Iterator[Block]:
    if not (shown := [comparison for comparison in comparisons if comparison.controls]):
        return
    yield Heading("What is left under each control")
    for comparison in shown:
        if comparisons[1:]:
            yield f"{comparison.checkpoint} against {against(comparison)}:"
        yield from _details(comparison)
    yield _LEGEND


def _details(comparison: Comparison) -> Iterator[Block]:
    overall, *by_task = comparison.verdicts
    lines = [
        (verdict, controls)
        for verdict in (*by_task, *([overall] if by_task[1:] else []))
        if (controls := [row for row in comparison.controls if row.label == verdict.label])
    ]
    rows = []
    for verdict, controls in lines:
        starts = (row.difference for row in controls if row.difference is not None)
        whole = next(starts, None) if verdict.difference is None or verdict.unit != "rate" else verdict.difference
        start = "" if whole is None else number(whole, "rate", signed=True)
        rows.append([verdict.label, start, *(_cell(row, start) for row in controls), _probability(verdict)])
    yield Table(["benchmark", "difference", *_TITLES.values(), "probability"], rows)
    shown = [row for _, controls in lines for row in controls]
    yield Bullets(list(_causes(shown)))
    yield from filter(None, [" ".join(_unchecked(shown))])


def _cell(row: Control, whole: str) -> str:
    if row.left is None or row.difference is None:
        return "not checked"
    start = number(row.difference, "rate", signed=True)
    return with_interval(row.left, row.low, row.high, "rate", signed=True) + (f" of {start}" if start != whole else "")


def _causes(rows: Sequence[Control]) -> Iterator[str]:
    found = dict[str, list[str]]()
    for row in (row for row in rows if row.explains):
        what = f"{'most of ' if row.explains == 'most' else ''}the {'gain' if (row.difference or 0) > 0 else 'loss'}"
        found.setdefault(f"{CAUSE_NAMES[Cause(row.control)].capitalize()} explains {what}", []).append(row.label)
    yield from (f"{finding}: {', '.join(labels)}." for finding, labels in found.items())
    if not found:
        yield "No control that was checked is shown to explain a difference."


def _unchecked(rows: Sequence[Control]) -> Iterator[str]:
    by_reason = dict[tuple[str, str | None], list[str]]()
    for row in (row for row in rows if row.left is None):
        by_reason.setdefault((row.control, row.reason), []).append(row.label)
    for (control, why), labels in by_reason.items():
        where = "" if len(labels) * len(Cause) == len(rows) else f" on {list_names(labels)}"
        yield f"{_TITLES[Cause(control)].capitalize()}, not checked{where}: {why}."


def _probability(verdict: Verdict) -> str:
    if verdict.probability_change is None:
        return ""
    return with_interval(
        verdict.probability_change, verdict.probability_low, verdict.probability_high, "rate", signed=True
    )
