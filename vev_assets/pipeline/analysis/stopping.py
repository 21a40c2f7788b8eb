"""Say of a comparison that stopped early whether its verdict is known, and what it leaves open if not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from vev_assets.core.names import listed
from vev_assets.pipeline.analysis.causes import may_be_the_prior
from vev_assets.pipeline.analysis.evidence import Paired
from vev_assets.pipeline.items.table import LOOK
from vev_assets.pipeline.results import Evaluation, Results, earliest
from vev_assets.report.schema import STOPPED_EARLY, Comparison, Doubt, Effect, Verdict, stopped_note
from vev_assets.stats import sequential
from vev_assets.stats.sequential import Stop, reason_to_stop
from vev_assets.stats.verdict import LEAST_COVERAGE, Evidence, Word


def strictness(results: Results, pairs: Sequence[Paired]) -> float:
    """Return what the tests' level is divided by, to allow for all the looks that a quick run may take."""
    stopped = [(results.items(pair.task).frame, pair.deferred) for pair in pairs if pair.deferred]
    levels = (sequential.strictness(table[LOOK].n_unique() - 1, 1 - left / len(table)) for table, left in stopped)
    return max(levels, default=1)


def concluded(
    results: Results,
    sides: tuple[Evaluation, Evaluation],
    pairs: Sequence[Paired],
    verdicts: Sequence[Verdict],
    mean: Evidence | None,
    margin: float | None,
) -> list[Verdict]:
    """Add to the verdicts their counts of items, any `margin` that the two are within, and any reason to stop."""
    overall, *by_task = verdicts
    sizes = [_size(results, pair) for pair in pairs]
    by_task = [replace(verdict, items=n, total=total) for verdict, (n, total) in zip(by_task, sizes, strict=True)]
    items, total = map(sum, zip(*sizes, strict=True))
    is_within = bool(margin and overall.verdict and max(-(overall.low or 0), overall.high or 0) < margin / 100)
    notes, stop = [f"within the margin of {margin:g} points"] if is_within else [], None
    if any(pair.deferred and pair.is_possible for pair in pairs):
        has_every_part = not any(pair.lacks_a_part for pair in pairs)
        if mean and overall.verdict and has_every_part and not _may_be_overturned(results, sides, verdicts):
            judged = zip(pairs, by_task, strict=True)
            words = [(cast(Word, verdict.verdict), pair.headline) for pair, verdict in judged if pair.headline]
            stop = reason_to_stop(cast(Word, overall.verdict), mean, words, (margin or 0) / 100, is_within=is_within)
        notes.insert(
            0,
            stopped_note(items, total)
            + (", since the rest are unlikely to show a difference" if stop is Stop.FUTILE else ""),
        )
    within = margin / 100 if margin and is_within else None
    overall = replace(overall, items=items, total=total, stopped=stop, margin=within, notes=[*notes, *overall.notes])
    return [overall, *by_task]


def stopping_doubts(results: Results, first: Evaluation, second: Evaluation, overall: Verdict) -> Iterator[Doubt]:
    """Yield that a side stopped, for another comparison's sake, before this verdict was known."""
    if overall.stopped or not overall.verdict or not any(note.startswith(STOPPED_EARLY) for note in overall.notes):
        return
    look = earliest(side.look for side in (first, second))
    names = [side.checkpoint for side in (first, second) if side.look == look]
    final = [name for name in names if results.plan.checkpoints[name].results_only]
    remedy = "and cannot be run again" if final else "and `vev compare` on the two asks the rest"
    verdict = f"the verdict on {second.checkpoint} against {first.checkpoint}"
    yield Doubt(Effect.OBSTACLE, f"{listed(final or names)} stopped before {verdict} was known, {remedy}.")


def has_failed(results: Results, sides: Sequence[Evaluation], comparison: Comparison) -> bool:
    """Tell whether so many items have failed that there would be no verdict, even if all the rest were scored."""
    unscored = {(row.benchmark, row.suite): row.unscored for row in comparison.verdicts}
    for task in () if comparison.overall.verdict else results.prepared.tasks:
        cells = [side.cells[task.key] for side in sides if task.key in side.cells]
        failed = unscored.get(task.key, 0) - sum(cell.scores.withheld for cell in cells)
        if any(cell.failure for cell in cells) and failed > (1 - LEAST_COVERAGE) * results.items(task).meta.rows:
            return True
    return False


def _may_be_overturned(results: Results, sides: tuple[Evaluation, Evaluation], verdicts: Sequence[Verdict]) -> bool:
    """Tell whether more items may bring a doubt that the sample is too small to show, or lift one that it has."""
    overall, *by_task = verdicts
    if overall.verdict != "worse" and any(verdict.examples for verdict in by_task):
        return True
    return overall.verdict == "better" and may_be_the_prior(results, *sides, verdicts)


def _size(results: Results, pair: Paired) -> tuple[int, int]:
    """Return how many items both were asked, and how many a full run has."""
    if not pair.is_possible:
        return 0, 0
    table = results.items(pair.task).meta
    return table.rows - pair.deferred, table.total
