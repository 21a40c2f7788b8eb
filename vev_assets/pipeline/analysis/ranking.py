"""Rank a panel's checkpoints: name the best, and those that cannot be told from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from vev_assets.checkpoints.lineage import Run, run_of
from vev_assets.core.names import list_names
from vev_assets.pipeline.analysis.common_items import Column, Panel, Panels
from vev_assets.report.schema import STOPPED_EARLY, Doubt, Effect, Ranking, Standing
from vev_assets.stats.blocks import BlockScores
from vev_assets.stats.selection import is_behind, optimism, pair_weights
from vev_assets.stats.verdict import Outcome, Word


def rank(panels: Panels, everyone: Panel, runs: Sequence[Run]) -> Ranking:
    """Rank on the common items. Those who stopped first leave if they are behind or gone, so the rest have more."""
    panel, beaten, gone = everyone, list[str](), dict[str, str]()
    while True:
        ranking = _rank(replace(panel, left_out={**panel.left_out, **gone}), runs)
        first_to_stop = [side.checkpoint for side in panel.members if side.look is not None and side.look == panel.look]
        behind = {standing.checkpoint for standing in ranking.overall if standing.verdict == "worse"}
        others = [name for name in first_to_stop if name not in behind]
        can_go_on = any(not panel.results.plan.checkpoints[name].results_only for name in others)
        if not first_to_stop or can_go_on or len(panel.members) - len(first_to_stop) < 2:
            return replace(ranking, beaten=beaten)
        beaten += [name for name in first_to_stop if name in behind]
        gone |= {name: f"{name} {STOPPED_EARLY}, on too few items to rank, and cannot be run again" for name in others}
        panel = panels.of([name for name in (*everyone.names, *everyone.left_out) if name not in (*beaten, *gone)])


def _rank(panel: Panel, runs: Sequence[Run]) -> Ranking:
    ranking = Ranking(
        sample=panel.sample,
        unranked=dict(panel.left_out),
        flagged=sum(pair.flagged for pair in panel.pairs if pair.metric),
        unscored=sum(pair.unscored for pair in panel.pairs if pair.metric),
    )
    if not panel.overall:
        return replace(ranking, reason=panel.refusal, doubts=list(left_out_doubts(panel.left_out)))
    scores, names = panel.overall.scores, panel.names
    best = int(np.argmax(scores.values))
    overall = list(_standings(panel, panel.overall, runs))
    by_task = [standing for column in panel.columns for standing in _standings(panel, column, runs)]
    judged = [_judge(panel, panel.overall, standing, best) for standing in overall]
    doubted = {standing.checkpoint: standing.reason for standing in judged if standing.reason}
    doubts = [*left_out_doubts(panel.left_out), *panel.notes(best)]
    if reason := panel.refusal or _why_no_best(panel, doubted):
        return replace(ranking, reason=reason, standings=[*overall, *by_task], doubts=doubts)
    if doubted:
        why = f"There is no verdict on {list_names(list(doubted))} against {names[best]}, since"
        doubts.insert(0, Doubt(Effect.OBSTACLE, f"{why} {next(iter(doubted.values()))}."))
    luck, (low, high) = optimism(scores, panel.results.plan.settings.run.seed), scores.interval(best)
    return replace(
        ranking,
        best=names[best],
        tied=[standing.checkpoint for standing in judged if standing.verdict == "tied"],
        unranked=ranking.unranked | {row.checkpoint: row.reason for row in judged if row.reason and not row.verdict},
        expected=max(0.0, float(scores.values[best]) - luck),
        low=None if low is None else max(0.0, low - luck),
        high=high,
        standings=[*judged, *by_task],
        doubts=doubts,
    )


def left_out_doubts(left_out: Mapping[str, str]) -> Iterator[Doubt]:
    """Yield a sentence for each reason why checkpoints are left out."""
    by_reason = dict[str, dict[str, str]]()
    for name, why in left_out.items():
        by_reason.setdefault(why.replace(name, ""), {})[name] = why
    for reasons in by_reason.values():
        names, why = list(reasons), next(iter(reasons.values()))
        yield Doubt(Effect.OBSTACLE, f"{list_names(names)} {'are' if names[1:] else 'is'} left out, since {why}.")


def _why_no_best(panel: Panel, doubted: Mapping[str, str]) -> str | None:
    if len(panel.members) > 1:
        return next(iter(doubted.values())) if len(doubted) == len(panel.members) - 1 else None
    if panel.left_out:
        return f"no two checkpoints can be compared: {next(iter(panel.left_out.values()))}"
    return "there is only one checkpoint"


def _standings(panel: Panel, column: Column, runs: Sequence[Run]) -> Iterator[Standing]:
    values = column.scores.values
    for index in map(int, np.argsort(-values, kind="stable")):
        side = panel.members[index]
        run, provenance = run_of(runs, side.checkpoint), side.provenance
        step = run.steps[side.checkpoint] if run else None
        low, high = column.scores.interval(index)
        yield Standing(
            side.checkpoint,
            run.name if run else None,
            provenance.step if step is None and provenance else step,
            *column.key,
            column.metric,
            column.weight,
            column.n,
            float(values[index]),
            low,
            high,
            1 + int((values > values[index]).sum()),
        )


def _judge(panel: Panel, overall: Column, standing: Standing, best: int) -> Standing:
    index, seed = panel.names.index(standing.checkpoint), panel.results.plan.settings.run.seed
    if index == best:
        return replace(standing, verdict="best")

    def judge(scores: BlockScores) -> Outcome:
        gap = float(scores.values[index] - scores.values[best])
        word: Word = "better" if gap > 0 else "worse"
        is_clear = is_behind(scores, *((best, index) if gap > 0 else (index, best)), seed)
        return Outcome(word if is_clear else "unclear", gap, -1.0, 1.0, 1.0, None)

    outcome = judge(overall.scores)
    fault = panel.unread_fault(overall, pair_weights(len(panel.members), best, index), outcome, judge)
    verdict = "tied" if outcome.verdict == "unclear" else None if fault else "worse"
    return replace(standing, verdict=verdict, reason=fault[0] if fault else None)
