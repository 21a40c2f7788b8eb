"""Gather the ranking, the trends and the recipes. They are stored as one, and their doubts are added on each run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np

from vev_assets.checkpoints.lineage import Run, find_groups, find_runs, run_of
from vev_assets.core.names import list_names
from vev_assets.pipeline.analysis.common_items import Panels
from vev_assets.pipeline.analysis.doubts import lineup_doubts
from vev_assets.pipeline.analysis.evidence import plan_pair
from vev_assets.pipeline.analysis.lineup_causes import check_ranking, check_recipes, check_trend
from vev_assets.pipeline.analysis.newest import later_saves
from vev_assets.pipeline.analysis.ranking import rank
from vev_assets.pipeline.analysis.recipes import Recipe, compare_recipes, seed_scores
from vev_assets.pipeline.analysis.scored_rows import ANALYSIS_CODE, scored_version
from vev_assets.pipeline.analysis.trends import fit_trend, pool_signals
from vev_assets.pipeline.analysis.verdicts import Pair
from vev_assets.pipeline.results import Results
from vev_assets.pipeline.tables import Table
from vev_assets.report.schema import Comparison, Doubt, Effect, Ranking, Standings, Trend
from vev_assets.store.partitions import Partition

_TIED_WITH_WARNINGS = 3


@dataclass(frozen=True)
class StoredStandings:
    standings: Standings
    best_before: list[Pair]  # each checkpoint of a run, against the best before it


STANDINGS = Table("standings", StoredStandings, ANALYSIS_CODE, has_rows=False)


def load_standings(results: Results) -> StoredStandings:
    """Return the standings of the checkpoints that the results have. They are stored if that is all of them."""
    plan, runs, groups = results.plan, _runs_among(results), _groups_among(results)
    is_whole = results.evaluations.keys() == plan.checkpoints.keys()

    def build() -> Partition[StoredStandings]:
        stored = _compute(panels := Panels(results), runs, groups)
        if is_whole:
            panels.cells.save()
        return Partition(stored)

    stored = (results.tables.get(STANDINGS, (), [*_inputs(results, runs), groups], build) if is_whole else build()).meta
    standings = replace(
        stored.standings,
        ranking=_doubt_ranking(results, stored.standings.ranking),
        trends=[_doubt_trend(results, trend, run) for trend, run in zip(stored.standings.trends, runs, strict=True)],
        recipes=[
            _doubt_recipes(results, pair, groups[pair.against], groups[pair.checkpoint])
            for pair in stored.standings.recipes
        ],
    )
    return replace(stored, standings=standings)


def judge_recipes(results: Results, first: Recipe, second: Recipe) -> Comparison:
    comparison = compare_recipes(Panels(results), first, second)
    return _doubt_recipes(results, comparison, first.checkpoints, second.checkpoints)


def _compute(panels: Panels, runs: Sequence[Run], groups: Mapping[str, list[str]]) -> StoredStandings:
    plan = panels.results.plan
    everyone = panels.of([name for name in plan.checkpoints if name in panels.results.evaluations])
    fitted, recipes = [fit_trend(panels, run) for run in runs], [Recipe(*group) for group in groups.items()]
    reference = sorted(recipes, key=lambda recipe: plan.baseline not in recipe.checkpoints)[:1]
    seeds = (
        everyone
        if everyone.look is None or not recipes
        else panels.of([name for recipe in recipes for name in recipe.checkpoints])
    )
    standings = Standings(
        rank(panels, everyone, find_runs(plan.registry)),
        [trend for trend, _ in fitted],
        pool_signals([movement for _, movements in fitted for movement in movements]),
        dict(groups),
        [score for recipe in recipes for score in seed_scores(seeds, recipe)],
        [compare_recipes(panels, first, second) for first in reference for second in recipes if second != first],
    )
    return StoredStandings(standings, [pair for run in runs for pair in _best_before(panels, run)])


def _best_before(panels: Panels, run: Run) -> Iterator[Pair]:
    @cache
    def higher(first: str, second: str) -> str:
        pair = panels.of([first, second])
        return pair.names[int(np.argmax(pair.overall.scores.values))] if pair.overall else first

    panel = panels.of(run.checkpoints)
    for name in run.checkpoints:
        before = set(run.before(name))
        if panel.overall and (earlier := [index for index, other in enumerate(panel.names) if other in before]):
            if panel.look is None:
                best = panel.names[earlier[int(np.argmax(panel.overall.scores.values[earlier]))]]
            else:  # All of them have few items in common, and each two may have many.
                best = reduce(higher, [panel.names[index] for index in earlier])
            yield Pair(best, name, is_best_before=True, picked_from=len(earlier))


def _runs_among(results: Results) -> list[Run]:
    """Return the runs of which the results have all checkpoints or several, with those alone."""
    runs = []
    for run in find_runs(results.plan.registry):
        steps = {name: step for name, step in run.steps.items() if name in results.evaluations}
        if len(steps) > 1 or steps == run.steps:
            runs.append(replace(run, steps=steps))
    return runs


def _groups_among(results: Results) -> dict[str, list[str]]:
    """Return the groups of seeds. Checkpoints that hold out different domains share a group for another reason."""
    checkpoints = results.plan.checkpoints
    return {
        group: names
        for group, names in find_groups(results.plan.registry).items()
        if set(names) <= results.evaluations.keys()
        and len({checkpoints[name].settings.held_out for name in names}) == 1
    }


def _inputs(results: Results, runs: Sequence[Run]) -> Iterator[object]:
    """Yield all that the standings take from the settings, the runs and each checkpoint."""
    yield results.plan.settings.run.seed, results.plan.settings.run.weights, list(results.prepared.items)
    yield [(run.name, run.place, list(run.steps.items())) for run in runs]
    for side in map(results.evaluations.__getitem__, results.plan.checkpoints):
        yield [plan_pair(results, task, side, side).terms for task in results.plan.tasks]
        yield scored_version(results, results.tasks_of(side), side), side.provenance and vars(side.provenance)
        yield results.plan.checkpoints[side.checkpoint].results_only


def _doubt_ranking(results: Results, ranking: Ranking) -> Ranking:
    ranking = check_ranking(results, ranking)
    leaders = [standing.checkpoint for standing in ranking.overall[: 2 + min(len(ranking.tied), _TIED_WITH_WARNINGS)]]
    doubts = [*ranking.doubts, *lineup_doubts(results, list(results.evaluations), leaders)]
    if ranking.best and (best := results.plan.checkpoints[ranking.best]).results_only and best.series:
        text = f"{ranking.best} was deleted or overwritten, or no longer loads. Only its results are kept."
        doubts.insert(0, Doubt(Effect.WARNING, text))
    return replace(ranking, doubts=doubts)


def _doubt_trend(results: Results, trend: Trend, run: Run) -> Trend:
    trend = check_trend(results, trend)
    marked = [*trend.checkpoints[:1], *filter(None, [trend.overall.peak]), *trend.checkpoints[-1:]]
    doubts, whole = [*trend.doubts], run_of(find_runs(results.plan.registry), marked[0]) if marked else None
    if whole and (others := [name for name in whole.steps if name not in run.steps]):
        doubts.append(Doubt(Effect.WARNING, f"The trend is of a part of the run, without {list_names(others)}."))
    return replace(trend, doubts=[*doubts, *lineup_doubts(results, run.checkpoints, marked)])


def _doubt_recipes(results: Results, comparison: Comparison, first: Sequence[str], second: Sequence[str]) -> Comparison:
    comparison, seeds = check_recipes(results, comparison, first, second), [*first, *second]
    doubts = [*comparison.circumstances, *lineup_doubts(results, seeds, seeds)]
    registry = results.plan.registry
    for run in (run for run in find_runs(registry) if run.steps and run.checkpoints[-1] in seeds):
        if later := list(later_saves(registry, run.place, run.checkpoints[-1])):
            text = f"{run.name} counts by {run.checkpoints[-1]}, though it has later saves: {list_names(later)}."
            doubts.append(Doubt(Effect.OBSTACLE, f"{text} `vev status` says why they have no results."))
    return replace(comparison, circumstances=list(dict.fromkeys(doubts)))
