"""Choose which checkpoints are compared, and give the verdicts that the evidence on their tasks supports."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from vev_assets.checkpoints.lineage import find_runs, run_of
from vev_assets.pipeline.analysis import unread
from vev_assets.pipeline.analysis.causes import with_causes
from vev_assets.pipeline.analysis.conditions import (
    ALL_FLAGGED,
    condition_notes,
    overall_notes,
    sample_notes,
    weight_notes,
)
from vev_assets.pipeline.analysis.controls import blind_versions
from vev_assets.pipeline.analysis.doubts import common_doubts, comparison_doubts
from vev_assets.pipeline.analysis.evidence import Paired, add_evidence, cluster_images, plan_pair, tasks_sharing_images
from vev_assets.pipeline.analysis.overall import in_the_mean
from vev_assets.pipeline.analysis.scored_rows import ANALYSIS_CODE, scored_version
from vev_assets.pipeline.analysis.stopping import concluded, strictness
from vev_assets.pipeline.plan import TaskKey
from vev_assets.pipeline.results import Evaluation, Results
from vev_assets.pipeline.tables import Table
from vev_assets.report.schema import Comparison, Verdict
from vev_assets.stats.intervals import unseen_share
from vev_assets.stats.verdict import Decision, Evidence, average_evidence, decide
from vev_assets.store.partitions import Partition
from vev_assets.suites import OVERALL

COMPARISONS = Table("comparisons", list[Verdict], ANALYSIS_CODE, has_rows=False)
Test = Callable[[Sequence[Evidence]], list[Decision]]


@dataclass(frozen=True)
class Pair:
    """A pair is a checkpoint and what it is judged against."""

    against: str
    checkpoint: str
    is_previous: bool = False
    is_best_before: bool = False
    picked_from: int = 1  # `against` was picked as the highest of this many, on the same items.
    margin: float | None = None  # in place of that of the settings


def all_comparisons(results: Results, best_before: Sequence[Pair]) -> list[Comparison]:
    """Compare each checkpoint with the last before it in its run, with the baseline, and with the best before it."""
    plan, evaluations, pairs = results.plan, results.evaluations, []
    runs, bests = find_runs(plan.registry), {pair.checkpoint: pair for pair in best_before}
    for name, evaluation in evaluations.items():
        if name != plan.baseline and (evaluation.cells or plan.checkpoints[name].results_only):
            before, best = run.before(name) if (run := run_of(runs, name)) else [], bests.get(name)
            previous = next((other for other in before if evaluations[other].cells), None)
            others = dict.fromkeys(filter(None, (previous, plan.baseline)))
            pairs += [Pair(other, name, other == previous, bool(best and best.against == other)) for other in others]
            if best and best.against not in others:
                pairs.append(best)
    return list(compare(results, pairs))


def compare(results: Results, pairs: Iterable[Pair]) -> Iterator[Comparison]:
    sharing, shared_doubts = tasks_sharing_images(results.prepared), list(common_doubts(results))
    for pair in pairs:
        first, second = results.evaluations[pair.against], results.evaluations[pair.checkpoint]
        margin = pair.margin or results.plan.settings.watch.margin
        verdicts = _load_verdicts(results, first, second, sharing, pair.picked_from, margin)
        doubts = list(dict.fromkeys([*comparison_doubts(results, first, second, verdicts), *shared_doubts]))
        is_baseline = pair.against == results.plan.baseline
        yield Comparison(
            pair.checkpoint, pair.against, pair.is_previous, is_baseline, verdicts, doubts, pair.is_best_before
        )


def uncounted_tasks(results: Results, first: Evaluation, second: Evaluation) -> dict[str, str]:
    """Return, by label, why the overall verdict does not count a task's items."""
    plan, pairs = results.plan, [plan_pair(results, task, first, second) for task in results.plan.tasks]
    if len({task.name for task in plan.tasks}) < len(plan.tasks):
        sharing = tasks_sharing_images(results.prepared)
        pairs = [add_evidence(results, pair, first, second, pair.task.key in sharing) for pair in pairs]
    counted = {pair.task.name: pair.task.label for pair in _in_the_mean(results, pairs)}
    return {
        task.label: f"the benchmark counts once, as {counted[task.name]}" if task.name in counted else "its weight is 0"
        for task in plan.tasks
        if task.label != counted.get(task.name)
    }


def _in_the_mean(results: Results, pairs: Sequence[Paired]) -> list[Paired]:
    sized = ((pair.task, pair.rate.n if pair.rate else 0, pair) for pair in pairs)
    return [pair for _, pair in in_the_mean(results.plan, sized)]


def _mean_evidence(results: Results, pairs: Sequence[Paired], share_images: bool) -> Evidence | None:
    rates = [(pair.task, pair.rate) for pair in _in_the_mean(results, pairs) if pair.rate]
    if not rates:
        return None
    mean = average_evidence([rate for _, rate in rates], [results.plan.weight(task) for task, _ in rates])
    if not share_images:
        return mean
    distinct = pl.concat(cluster_images(results.items(task).frame) for task, _ in rates)
    clusters = min(mean.clusters, distinct.n_unique())
    return replace(mean, clusters=clusters, unseen=max(mean.unseen, unseen_share(clusters)))


def _load_verdicts(
    results: Results,
    first: Evaluation,
    second: Evaluation,
    sharing: Sequence[TaskKey],
    picked_from: int,
    margin: float | None,
) -> list[Verdict]:
    """Return the overall verdict, and then each task's."""
    planned, run = [plan_pair(results, task, first, second) for task in results.plan.tasks], results.plan.settings.run
    comparable = [pair.task for pair in planned if pair.is_possible]

    def build() -> Partition[list[Verdict]]:
        pairs = [add_evidence(results, pair, first, second, pair.task.key in sharing) for pair in planned]
        test = partial(decide, picked_from=picked_from, strictness=strictness(results, pairs))
        mean = _mean_evidence(results, pairs, bool(sharing))
        judged = with_causes(results, first, second, list(_judge(results, pairs, first, second, mean, test)))
        overall, *by_task = concluded(results, (first, second), pairs, judged, mean, margin)
        if picked_from > 1:
            note = f"allowing for {first.checkpoint} having been picked as the best of {picked_from:,}"
            overall = replace(overall, notes=[*overall.notes, note])
        return Partition([overall, *by_task])

    versions = [scored_version(results, comparable, side) for side in (first, second)]
    inputs = [run.seed, run.weights, picked_from, margin, versions, sharing, [pair.terms for pair in planned]]
    inputs.append(blind_versions(comparable, first, second))
    key = first.checkpoint, second.checkpoint, "picked" if picked_from > 1 else None
    return results.tables.get(COMPARISONS, key, inputs, build).meta


def _judge(
    results: Results,
    pairs: Sequence[Paired],
    first: Evaluation,
    second: Evaluation,
    mean: Evidence | None,
    test: Test,
) -> Iterator[Verdict]:
    family = {pair.task.key: pair.headline for pair in pairs if pair.headline}
    decisions, at_fault = dict(zip(family, test(list(family.values())), strict=True)), {}

    def if_credited(pair: Paired, side: int) -> Decision:
        changed = family | {pair.task.key: pair.evidence("headline", side) or family[pair.task.key]}
        return test(list(changed.values()))[list(family).index(pair.task.key)]

    for pair in (pair for pair in pairs if pair.headline):
        side = unread.side_at_fault(decisions[pair.task.key], partial(if_credited, pair), pair.unread)
        if side is not None:
            at_fault[pair.task.key] = side
    yield _judge_overall(results, pairs, first, second, at_fault, mean, test)
    for pair in pairs:
        task, notes = pair.task, [*condition_notes(pair, first, second), *sample_notes(results, pair)]
        common: dict[str, Any] = {"flagged": pair.flagged, "unscored": pair.unscored, "notes": notes}
        if task.key in at_fault:
            why, examples = unread.explain(task, (first, second)[at_fault[task.key]])
            yield Verdict(task.name, task.suite_name, reason=why, examples=examples, **common)
        elif pair.headline:
            decided = asdict(decisions[task.key])
            yield Verdict(task.name, task.suite_name, pair.metric, pair.headline.unit, **decided, **common)
        else:
            yield Verdict(task.name, task.suite_name, reason=pair.refusal or pair.exemption or ALL_FLAGGED, **common)


def _judge_overall(
    results: Results,
    pairs: Sequence[Paired],
    first: Evaluation,
    second: Evaluation,
    at_fault: Mapping[TaskKey, int],
    mean: Evidence | None,
    test: Test,
) -> Verdict:
    """Return the overall verdict.

    `at_fault` has the side whose unread replies leave a task without a verdict. An unclear whole then has none either.
    """
    included = _in_the_mean(results, pairs)
    notes = [note for pair in pairs for note in condition_notes(pair, first, second)]
    if any(sample_notes(results, replace(pair, deferred=0)) for pair in included):
        notes.append("on a sample")
    notes += [*overall_notes(results, pairs, first, second), *weight_notes(results)]
    left_out = dict[str, list[str]]()
    for pair in (pair for pair in included if not (pair.rate or pair.refusal)):
        left_out.setdefault(pair.exemption or ALL_FLAGGED, []).append(pair.task.name)
    notes += [f"without {' and '.join(names)}, where {why}" for why, names in left_out.items()]
    void = [pair for pair in included if pair.task.key in at_fault]
    notes += [f"no verdict on {pair.task.name}, where too many replies have no readable answer" for pair in void]
    common: dict[str, Any] = {
        "flagged": sum(pair.flagged for pair in included),
        "unscored": sum(pair.unscored for pair in included),
        "notes": list(dict.fromkeys(notes)),
    }
    if refused := [pair for pair in included if pair.refusal]:
        more = f" (and {len(refused) - 1} more)" if refused[1:] else ""
        return Verdict(OVERALL, None, reason=f"on {refused[0].task.label}{more}, {refused[0].refusal}", **common)
    if not mean:
        return Verdict(OVERALL, None, reason=" and ".join(left_out), **common)
    weights = [results.plan.weight(pair.task) for pair in included if pair.rate]
    (decision,) = test([mean])

    def if_credited(side: int) -> Decision:
        credited = [rate for pair in included if (rate := pair.evidence("rate", side))]
        return test([average_evidence(credited, weights)])[0]

    if decision.verdict == "unclear" and void:
        culprit, side = void[0], at_fault[void[0].task.key]
    elif (loser := unread.side_at_fault(decision, if_credited)) is not None:
        culprit, side = max(included, key=lambda pair: pair.unread[loser]), loser
    else:
        return Verdict(OVERALL, None, "mean_rate", "rate", **asdict(decision), **common)
    why, examples = unread.explain(culprit.task, (first, second)[side])
    return Verdict(OVERALL, None, reason=f"on {culprit.task.label}, {why}", examples=examples, **common)
