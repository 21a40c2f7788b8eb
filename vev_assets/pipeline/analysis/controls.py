"""Measure how much of the difference between two checkpoints is left under each control."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from vev_assets.benchmarks.domains import DOMAIN
from vev_assets.core.items import Kind
from vev_assets.pipeline.analysis.conditions import ALL_FLAGGED
from vev_assets.pipeline.analysis.evidence import Paired, plan_pair
from vev_assets.pipeline.analysis.overall import in_the_mean
from vev_assets.pipeline.analysis.scored_rows import ANALYSIS_CODE, scored, scored_version
from vev_assets.pipeline.analysis.variant_rows import (
    are_mostly_read,
    are_read,
    have_images,
    variant_rows,
    variants_table,
)
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.results import Evaluation, Results
from vev_assets.pipeline.scores.answers import DEBIASED, LEAST_EXCEPTIONS, LEAST_ITEMS, Key
from vev_assets.pipeline.scores.table import SCORES
from vev_assets.pipeline.tables import Table
from vev_assets.report.diagnostics import AnswerShares, Cause, Control
from vev_assets.report.schema import Comparison, Verdict
from vev_assets.stats.bootstrap import usable_rows
from vev_assets.stats.controls import (
    Change,
    Split,
    change_in,
    mean_change,
    mean_split,
    split_by_items,
    split_by_prior,
    split_by_values,
)
from vev_assets.stats.metrics import ACCURACY, Metric, accuracy
from vev_assets.stats.priors import Answers
from vev_assets.stats.rows import Mask, Rows
from vev_assets.store.partitions import Partition

SKEW = "skew"  # This is the part of the prior's control that needs no logits: what a skewed gold pays for it.
_NOT_BLIND = "these items were not scored without their images for both, and `vev diagnose` says why"
_NO_CLOSED = "it has no closed questions that are scored by the chosen answer"


@dataclass(frozen=True)
class Measured:
    """Holds what the controls find on one task, or on the mean."""

    metric: str
    whole: Change  # the difference in that metric, on the verdict's items
    splits: dict[str, Split] = field(default_factory=dict)  # by `Cause`, and `SKEW`
    unchecked: dict[str, str] = field(default_factory=dict)  # why there is none, by `Cause`
    by_accuracy: list[str] = field(default_factory=list)  # the splits that are not of the metric, but of accuracy
    probability: Change | None = None  # of the right answer
    is_untold: bool = False  # as the function of that name says of the second side
    has_one_gold: bool = False  # as a probe of made-up objects has, or a table that lists the right option first


CONTROLS = Table("controls", list[Measured], ANALYSIS_CODE, has_rows=False)


def measure(
    results: Results, first: Evaluation, second: Evaluation, wanted: Sequence[bool], *, in_full: bool = False
) -> list[Measured | None]:
    """Return the findings overall and on each task, where they are `wanted`.

    The controls of format and of flagged items change no verdict, and so are only measured `in_full`.
    """
    pairs = [plan_pair(results, task, first, second) for task in results.plan.tasks]
    found = [
        _load(results, pair, first, second, in_full) if is_wanted and pair.is_possible else None
        for pair, is_wanted in zip(pairs, wanted[1:], strict=True)
    ]
    sized = ((task, part.whole.n, part) for task, part in zip(results.plan.tasks, found, strict=True) if part)
    parts = in_the_mean(results.plan, sized)
    return [_mean(parts) if parts and wanted[0] else None, *found]


def with_controls(results: Results, comparison: Comparison) -> Comparison:
    """Return the comparison with the figures that are only shown: every control's, and each side's answers."""
    first, second = (results.evaluations[name] for name in (comparison.against, comparison.checkpoint))
    found = measure(results, first, second, list(map(was_tested, comparison.verdicts)), in_full=True)
    controls = [
        _control(verdict, measured, cause)
        for verdict, measured in zip(comparison.verdicts, found, strict=True)
        if measured
        for cause in Cause
    ]
    return replace(comparison, controls=controls, answers=list(answer_shares(results, [first, second])))


def answer_shares(results: Results, sides: Sequence[Evaluation]) -> Iterator[AnswerShares]:
    for task in results.prepared.tasks:
        for side in (side for side in sides if task.key in side.cells):
            for summary in side.cells[task.key].scores.answers:
                yield AnswerShares(task.name, task.suite_name, side.checkpoint, **vars(summary))


def sampled_answer_shares(results: Results, side: Evaluation) -> Iterator[AnswerShares]:
    """Yield how a checkpoint answers the sample that it is diagnosed on."""
    for task in results.prepared.tasks:
        for summary in table.meta.answers if (table := variants_table(results, task, side)) else ():
            yield AnswerShares(task.name, task.suite_name, side.checkpoint, **vars(summary))


def blind_versions(tasks: Sequence[Task], *sides: Evaluation) -> object:
    """Return a value that changes whenever the blind control would."""
    return [side.variants.get(task.key) for task in tasks for side in sides]


def is_untold(answers: Answers) -> bool:
    """Return whether the gold is nearly always the same, and these answers are right on none of the other items."""
    others, is_right = answers.exceptions, answers.chosen == answers.gold
    is_enough = answers.is_closed.sum() >= max(LEAST_ITEMS, len(others) / 2)
    return bool(is_enough and others.sum() < LEAST_EXCEPTIONS and not is_right[others].any())


def was_tested(verdict: Verdict) -> bool:
    return bool(verdict.verdict or verdict.examples or verdict.explained_by)


def _control(verdict: Verdict, measured: Measured, cause: Cause) -> Control:
    about = verdict.benchmark, verdict.suite, cause.value
    if not (split := measured.splits.get(cause)):
        return Control(*about, reason=measured.unchecked[cause])
    metric, (low, high) = ACCURACY.name if cause in measured.by_accuracy else measured.metric, split.left.interval()
    is_the_verdict = split.left.n == verdict.n and np.isclose(split.left.value, verdict.difference or 0, 0, 1e-12)
    if is_the_verdict and verdict.low is not None and verdict.high is not None:
        low, high = verdict.low, verdict.high
    whole, left, partly = split.whole, split.left, measured.unchecked.get(cause)
    extent = split.extent or ("all" if cause in verdict.explained_by and split.is_halved else None)
    return Control(*about, metric, left.n, whole.value, left.value, low, high, extent, partly)


def _mean(parts: Sequence[tuple[float, Measured]]) -> Measured:
    """Return the weighted mean. A task that a control was not run on keeps its whole difference."""
    weights, found = [weight for weight, _ in parts], [part for _, part in parts]
    names = dict.fromkeys(name for part in found for name in part.splits)
    splits = {
        name: mean_split([part.splits.get(name) or Split.unchanged(part.whole) for part in found], weights)
        for name in names
    }
    unchecked = {name: why for part in found for name, why in part.unchecked.items()}
    for name in [name for name in unchecked if name in splits]:
        unchecked[name] = f"checked on {sum(name in part.splits for part in found)} of {len(found)} benchmarks"
    by_logits = [(part.probability, weight) for weight, part in parts if part.probability]
    return Measured(
        "mean_rate",
        mean_change([part.whole for part in found], weights),
        splits,
        unchecked,
        list(dict.fromkeys(name for part in found for name in part.by_accuracy if name in part.splits)),
        mean_change(*zip(*by_logits, strict=True)) if by_logits else None,
        all(part.is_untold for part in found),
        any(part.has_one_gold for part in found),
    )


def _load(results: Results, pair: Paired, first: Evaluation, second: Evaluation, in_full: bool) -> Measured | None:
    versions = [scored_version(results, [pair.task], side) for side in (first, second)]
    key = pair.task.key, first.checkpoint, second.checkpoint, "in full" if in_full else None
    inputs = [results.plan.settings.run.seed, pair.terms, versions, blind_versions([pair.task], first, second)]

    def build() -> Partition[list[Measured]]:
        return Partition(list(filter(None, [_measure_task(results, pair, (first, second), in_full)])))

    return next(iter(results.tables.get(CONTROLS, key, inputs, build).meta), None)


def _measure_task(results: Results, pair: Paired, sides: Sequence[Evaluation], in_full: bool) -> Measured | None:
    task, seed = pair.task, results.plan.settings.run.seed
    before, after = (scored(results, [task], side).rows for side in sides)
    inside = before.tag(DOMAIN) == pair.domain if pair.domain else np.ones(len(before), bool)
    clean = ~results.findings.out_of_verdict(results.trained_on(*sides), task)
    for metric in (metric for metric in task.metrics if metric.unit == "rate" and not (metric.judged and pair.by_rule)):
        among = usable_rows(metric, before, inside & clean) & usable_rows(metric, after, inside & clean)
        if whole := change_in(metric, before, after, among, seed):
            break
    else:
        return None
    gains = np.exp(-after.measure("log_loss")) - np.exp(-before.measure("log_loss"))
    has_both = among & ~np.isnan(gains)
    probability = Change.of(gains[has_both], before.cluster[has_both]) if has_both.any() else None
    found = Measured(metric.name, whole, probability=probability)
    found = _with_prior(results, task, sides, found, metric, (before, after), among)
    _add_blind(results, task, sides, found, metric, (before, after), among & have_images(results, task))
    found.by_accuracy.extend([] if metric.statistic is accuracy else [Cause.BLIND])
    if in_full:
        split = partial(split_by_items, metric, before, after, seed=seed)
        _add(found, Cause.FORMAT, split(among, are_read(before, after)), "no item has a readable answer from both")
        corpora = results.trained_on(*sides)
        is_searched = results.findings.is_checked(corpora, [task]) or not clean.all()
        gap = results.findings.why_unchecked(corpora, [task]) if corpora else "name the training data in `trained_on`"
        _add(found, Cause.FLAGGED, split(inside, clean) if is_searched else None, gap or ALL_FLAGGED)
    return found


def _add(found: Measured, cause: Cause, split: Split | None, why_not: str) -> None:
    if split:
        found.splits[cause] = split
    else:
        found.unchecked[cause] = why_not


def _add_blind(
    results: Results,
    task: Task,
    sides: Sequence[Evaluation],
    found: Measured,
    metric: Metric,
    seeing: Sequence[Rows],
    among: Mask,
) -> None:
    """Split the difference on the blind sample. To refuse an answer without the image is no lack of knowledge."""
    old, new = (variant_rows(results, task, side) for side in sides)
    if not (among.any() and old and new):
        unasked = [f"`vev diagnose {side.checkpoint}`" for side in sides if task.key not in side.variants]
        why = f"run {' and '.join(unasked)}" if unasked else _NOT_BLIND
        found.unchecked[Cause.BLIND] = why if among.any() else "none of these items has an image"
        return
    before, after, blind_before, blind_after = (side.valued_by(metric.reads).value for side in (*seeing, old, new))
    among = among & ~np.isnan(blind_before + blind_after)
    if not are_mostly_read(old, new, among):
        found.unchecked[Cause.BLIND] = "too few replies without the image can be read" if among.any() else _NOT_BLIND
        return
    explained = (blind_after - blind_before) * are_read(old, new)
    found.splits[Cause.BLIND] = split_by_values((after - before)[among], explained[among], old.cluster[among])


def _with_prior(
    results: Results,
    task: Task,
    sides: Sequence[Evaluation],
    found: Measured,
    metric: Metric,
    rows: Sequence[Rows],
    among: Mask,
) -> Measured:
    """Add the prior's control. Offsets are taken from the logits only if both sides have logits."""
    if not all(side.cells[task.key].scores.answers for side in sides):
        return replace(found, unchecked={Cause.PRIOR: _NO_CLOSED})
    items, frames = results.items(task).frame, [side.cells[task.key].frame(results.tables, SCORES) for side in sides]
    key, cluster = Key.of(items, task.benchmark.classes), rows[0].cluster[among]
    before, after = (side.valued_by(metric.reads).value[among] for side in rows)
    is_rate_of_yes = metric.statistic is not accuracy and not metric.group and (items["kind"] == Kind.NOUL).all()
    for name, debiased in ((SKEW, False), (Cause.PRIOR, all(frame[DEBIASED].count() for frame in frames))):
        old, new = (key.answers(frame, debiased=debiased).where(among) for frame in frames)
        old, new = old.closed_only_on(new.is_closed), new.closed_only_on(old.is_closed)
        if name == SKEW:
            found = replace(found, is_untold=is_untold(new), has_one_gold=not new.exceptions.any())
        if not (split := split_by_prior(old, new, before, after, cluster)):
            return replace(found, unchecked={Cause.PRIOR: "its gold never varies"})
        if is_rate_of_yes:  # F1 pays for saying Yes even where the gold is even, so all that it adds is the prior's.
            extra, error = found.whole.value - split.left.value, float(np.hypot(found.whole.error, split.left.error))
            split = Split(found.whole, split.left, replace(split.explained, value=extra, error=error))
        elif metric.statistic is not accuracy:
            found.by_accuracy.append(name)
        found.splits[name] = split
    return found
