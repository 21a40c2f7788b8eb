"""Verdicts in words and as tables."""

from collections.abc import Iterator, Sequence

from vev_assets.core.names import counted
from vev_assets.report.blocks import Block, Bullets, Table, titled_list
from vev_assets.report.diagnostics import CAUSE_NAMES, Cause
from vev_assets.report.formatting import number, with_interval
from vev_assets.report.schema import Comparison, Effect, Report, Verdict
from vev_assets.stats.intervals import LEVEL
from vev_assets.stats.verdict import POWER

WORDS = {
    "better": "is better than",
    "worse": "is worse than",
    "unclear": "is not clearly different from",
    None: "has no verdict against",
}
OPENINGS = {word: text.removeprefix("is ").removeprefix("has ").capitalize() for word, text in WORDS.items()}
_COLUMNS = ("verdict", "difference", "p", "fixed", "broken", "n", "left out", "detectable", "before", "after")
LEGEND = (
    "Fixed items were wrong and are now right, and broken items the reverse. Flagged items, whose images are in the "
    "training data, are left out. Overall is the mean of the benchmarks, in percentage points. Detectable is the "
    f"smallest true difference that the test would find {POWER:.0%} of the time. Before and after are the two "
    "checkpoints' figures on the items that are compared."
)


def lines(comparisons: Sequence[Comparison]) -> list[str]:
    """Return a short paragraph on each comparison."""
    return [" ".join(_sentences(comparison)) for comparison in comparisons]


def sentence(report: Report) -> str:
    """Return the verdict on the newest checkpoint, without its figures."""
    if comparisons := report.on_the_newest:
        *first, last = map(_predicate, comparisons)
        return f"{comparisons[0].checkpoint} {', '.join([*first, f'and {last}']) if first else last}."
    return f"There is nothing to compare {report.newest[0]} with yet." if report.newest else "Nothing was evaluated."


def explanation(overall: Verdict) -> Iterator[str]:
    """Yield the sentences that say what an overall verdict rests on."""
    if overall.fixed is not None:
        yield f"Of {counted(overall.n or 0, 'item')}, it fixed {overall.fixed:,} and broke {overall.broken:,}."
    if left_out := [counted(count, f"{why} item") for why, count in _left_out(overall).items()]:
        yield f"The comparison leaves out {' and '.join(left_out)}."
    if overall.verdict == "unclear" and overall.detectable is None:
        yield "There are too few items to detect a difference of any size."
    elif overall.verdict == "unclear":
        yield f"A true difference of less than {_detectable(overall)} points could easily go unnoticed."
    if overall.notes:
        yield f"Note: {'; '.join(overall.notes)}."


def warning_lines(comparisons: Sequence[Comparison]) -> list[str]:
    """Return the doubts that a verdict's paragraph has no room for."""
    effects = Effect.OBSTACLE, Effect.WARNING
    return list(dict.fromkeys(text for effect in effects for pair in comparisons for text in pair.texts(effect)))


def warnings(comparisons: Sequence[Comparison]) -> list[Block]:
    return titled_list("Before you trust it:", warning_lines(comparisons))


def details(comparison: Comparison) -> Iterator[Block]:
    overall, *by_task = comparison.verdicts
    rows = [[row.label, row.metric or "", *_cells(row)] for row in (*by_task, overall)]
    yield Table(["benchmark", "metric", *_COLUMNS], rows)
    yield from reasons(comparison)


def reasons(comparison: Comparison) -> Iterator[Block]:
    for verdict in (verdict for verdict in comparison.verdicts[1:] if verdict.reason):
        yield f"No verdict on {verdict.label}: {verdict.reason}."
        if verdict.examples:
            yield Bullets(verdict.examples)


def overview(comparisons: Sequence[Comparison]) -> Table:
    rows = [[comparison.checkpoint, against(comparison), *_cells(comparison.overall)] for comparison in comparisons]
    return Table(["checkpoint", "against", *_COLUMNS], rows)


def against(comparison: Comparison) -> str:
    role = " (baseline)" if comparison.is_baseline else " (previous)" if comparison.is_previous else ""
    return comparison.against + (role or (" (best before it)" if comparison.is_best_before else ""))


def both_sides(verdict: Verdict) -> tuple[str, str]:
    """Return the two figures that the difference is between, which are on the verdict's own items."""
    if verdict.before is None or verdict.difference is None:
        return "", ""
    return number(verdict.before, verdict.unit or ""), number(verdict.before + verdict.difference, verdict.unit or "")


def _cells(verdict: Verdict) -> list[str]:
    left_out = ", ".join(f"{count:,} {why}" for why, count in _left_out(verdict).items()) or "0"
    if verdict.verdict is None:
        return [*outcome_cells(verdict), "", "", "", left_out, "", "", ""]
    counts = [f"{count:,}" for count in (verdict.fixed, verdict.broken, verdict.n)]
    return [*outcome_cells(verdict), *counts, left_out, _detectable(verdict), *both_sides(verdict)]


def outcome_cells(verdict: Verdict) -> list[str]:
    """Return the verdict, the difference and the p-value."""
    if verdict.verdict is None or verdict.p is None:
        return ["none", "", ""]
    return [verdict.verdict, difference(verdict), f"{verdict.p:.3f}" if verdict.p >= 0.001 else "<0.001"]


def _sentences(comparison: Comparison) -> Iterator[str]:
    overall = comparison.overall
    opening = f"{comparison.checkpoint} {WORDS[overall.verdict]} {against(comparison)}"
    if overall.verdict is None:
        yield f"{opening}, since {overall.reason}."
        if tasks := comparison.tasks_that_are("worse"):
            yield f"It is worse on {tasks}."
        return
    value, low, high = (number(x or 0, "rate", signed=True) for x in (overall.difference, overall.low, overall.high))
    interval = "" if overall.low is None else f" ({LEVEL:.0%} interval: {low} to {high})"
    yield f"{opening}: {value} percentage points{interval}."
    for word in ("better", "worse"):
        if comparison.verdicts[2:] and word != overall.verdict and (tasks := comparison.tasks_that_are(word)):
            yield f"It is {word} on {tasks}."
    yield from explanation(overall)


def _predicate(comparison: Comparison) -> str:
    word, worse_on = comparison.overall.verdict, comparison.tasks_that_are("worse")
    exception = f" but {'' if word else 'is '}worse on {worse_on}" if worse_on and word != "worse" else ""
    return f"{WORDS[word]} {against(comparison)}{caveat(comparison.overall)}{exception}"


def caveat(verdict: Verdict) -> str:
    """Return what a sentence that has no room for the notes must still say of a gain."""
    if verdict.may_be_prior:
        return f" (though that may be {CAUSE_NAMES[Cause.PRIOR]})"
    is_blind = verdict.verdict == "better" and Cause.BLIND in verdict.explained_by
    return " (though it gains without the image too)" if is_blind else ""


def difference(verdict: Verdict) -> str:
    return with_interval(verdict.difference or 0.0, verdict.low, verdict.high, verdict.unit or "", signed=True)


def _detectable(verdict: Verdict) -> str:
    return "nothing" if verdict.detectable is None else number(verdict.detectable, verdict.unit or "")


def _left_out(verdict: Verdict) -> dict[str, int]:
    return {why: count for why, count in (("flagged", verdict.flagged), ("unscored", verdict.unscored)) if count}
