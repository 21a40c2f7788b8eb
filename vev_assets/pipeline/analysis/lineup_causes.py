"""Carry the controls to the ranking, the trends and the recipes, by running them on the pairs that decide each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

from vev_assets.pipeline.analysis.causes import collapse_doubts, find_causes
from vev_assets.pipeline.results import Results
from vev_assets.report.schema import Comparison, Doubt, Effect, Ranking, Slope, Trend, Verdict


def check_ranking(results: Results, ranking: Ranking) -> Ranking:
    """Check the best against the baseline, and against the highest without the prior. It may then lose its title."""
    if not (best := ranking.best):
        return ranking
    names = [row.checkpoint for row in ranking.overall if row.checkpoint != best]
    rivals = [*(name for name in names if name == results.plan.baseline), _highest_without_prior(results, ranking)]
    doubts, reason = list(ranking.doubts), None
    for rival in dict.fromkeys(rivals):
        verdicts, found = _check(results, rival, best)
        if verdicts[0].reason and not reason:
            reason = f"{best} has the highest mean, but against {rival}, {verdicts[0].reason}"
        doubts += found
    if not reason:
        return replace(ranking, doubts=doubts)
    standings = [replace(row, verdict=None, reason=None) for row in ranking.standings]
    unnamed = replace(ranking, best=None, reason=reason, tied=[], expected=None, low=None, high=None)
    return replace(unnamed, standings=standings, doubts=doubts)


def check_trend(results: Results, trend: Trend) -> Trend:
    """Check a run's last checkpoint against its first. A rise that the prior explains is no trend."""
    if all(slope.verdict == "unclear" for slope in trend.slopes):
        return trend
    first, last = trend.checkpoints[0], trend.checkpoints[-1]
    verdicts, doubts = _check(results, first, last)
    reasons = {verdict.label: verdict.reason for verdict in verdicts}

    def checked(slope: Slope) -> Slope:
        if slope.verdict != "rising" or not (why := reasons.get(slope.label)):
            return slope
        return replace(slope, verdict="unclear", reason=f"from {first} to {last}, {why}", low=None, high=None, p=None)

    return replace(trend, slopes=list(map(checked, trend.slopes)), doubts=[*trend.doubts, *doubts])


def check_recipes(results: Results, comparison: Comparison, first: Sequence[str], second: Sequence[str]) -> Comparison:
    """Check each seed of the second recipe against one of the first."""
    doubts = list(comparison.circumstances)
    for old, new in zip(cycle(first), second):
        if first[1:] or second[1:]:
            doubts += _check(results, old, new)[1]
        else:  # The verdicts are the pair's own, and have their causes.
            doubts += collapse_doubts(results, results.evaluations[old], results.evaluations[new])
    return replace(comparison, circumstances=doubts)


def _check(results: Results, against: str, checkpoint: str) -> tuple[list[Verdict], list[Doubt]]:
    first, second = results.evaluations[against], results.evaluations[checkpoint]
    verdicts = find_causes(results, first, second)
    return verdicts, [
        *_as_doubts(f"{checkpoint} against {against}", verdicts),
        *collapse_doubts(results, first, second),
    ]


def _as_doubts(pair: str, verdicts: Sequence[Verdict]) -> Iterator[Doubt]:
    overall, *by_task = verdicts
    for verdict in by_task:
        subject = f"{pair} on {verdict.label}"
        if verdict.reason:
            yield Doubt(Effect.OBSTACLE, f"{subject}: {verdict.reason}.", verdict.label)
        yield from (Doubt(Effect.WARNING, f"{subject}: {note}.", verdict.label) for note in verdict.notes)
    if overall.reason and not any(verdict.reason for verdict in by_task):
        yield Doubt(Effect.OBSTACLE, f"{pair}: {overall.reason}.")
    elif _has_a_cause(overall) and not any(map(_has_a_cause, by_task)):
        yield from (Doubt(Effect.WARNING, f"{pair}: {note}.") for note in overall.notes)


def _has_a_cause(verdict: Verdict) -> bool:
    return bool(verdict.explained_by) or verdict.may_be_prior


def _highest_without_prior(results: Results, ranking: Ranking) -> str:
    """Return the checkpoint besides the best whose mean is highest, less what its prior earns it."""
    means = {row.checkpoint: row.value for row in ranking.overall if row.checkpoint != ranking.best}
    keys = {task.label: task.key for task in results.plan.tasks}
    for row in (row for row in ranking.standings[len(ranking.overall) :] if row.checkpoint in means):
        cell = results.evaluations[row.checkpoint].cells[keys[row.label]]
        for answers in (answers for answers in cell.scores.answers if answers.debiased_accuracy is not None):
            earned = answers.accuracy - (answers.debiased_accuracy or 0)
            means[row.checkpoint] -= row.weight * earned * answers.n / cell.predictions.rows
    return max(means, key=means.__getitem__)
