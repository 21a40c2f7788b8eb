"""Compare two recipes, each given as a checkpoint for each of its seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from vev_assets.checkpoints.lineage import find_runs, run_of
from vev_assets.core.names import counted
from vev_assets.pipeline.analysis.common_items import Column, Panel, Panels
from vev_assets.pipeline.analysis.doubts import power_doubts, refusal_doubts
from vev_assets.pipeline.analysis.family import judge_columns
from vev_assets.pipeline.analysis.stopping import stopping_doubts
from vev_assets.pipeline.analysis.verdicts import Pair, compare
from vev_assets.pipeline.results import Results
from vev_assets.report.schema import Comparison, Doubt, Effect, SeedScore, Verdict
from vev_assets.stats.contrasts import seed_contrast, seed_weights
from vev_assets.suites import OVERALL

ONE_SEED = (
    "With one seed a side, the verdict cannot count seed noise: it is about these two checkpoints, and not about their "
    "recipes. Train more seeds of each, and give them one `group`."
)


class Recipe(NamedTuple):
    name: str
    checkpoints: Sequence[str]


def compare_recipes(panels: Panels, first: Recipe, second: Recipe) -> Comparison:
    """Judge the second recipe against the first. The doubts on the checkpoints themselves are left to the caller."""
    results, panel = panels.results, panels.of([*first.checkpoints, *second.checkpoints], whole=True)
    seeds = [score for recipe in (first, second) for score in seed_scores(panel, recipe)]
    if len(panel.members) == 2:
        (pair,) = compare(results, [Pair(first.checkpoints[0], second.checkpoints[0])])
        verdicts, (old, new) = pair.verdicts, (results.evaluations[name] for name in (pair.against, pair.checkpoint))
        doubts = [Doubt(Effect.WARNING, ONE_SEED), *refusal_doubts(results, old, new, verdicts)]
        doubts += stopping_doubts(results, old, new, pair.overall)
    else:
        remarks = list(panel.notes(0))
        verdicts = [_with_notes(verdict, remarks) for verdict in _judge(panel, first, second)]
        doubts = [*_seed_doubts(results, first, second), *(doubt for doubt in remarks if doubt.effect != Effect.NOTE)]
    doubts += power_doubts(second.name, verdicts)
    is_baseline = results.plan.baseline in first.checkpoints
    return Comparison(second.name, first.name, False, is_baseline, verdicts, doubts, seeds=seeds)


def seed_scores(panel: Panel, recipe: Recipe) -> Iterator[SeedScore]:
    """Yield the mean and the spread over a recipe's seeds, unless the panel lacks one of them."""
    if set(recipe.checkpoints) <= set(panel.names):
        for column in panel.all_columns:
            values = column.scores.values[[panel.names.index(name) for name in recipe.checkpoints]]
            spread = float(values.std(ddof=1)) if len(values) > 1 else None
            about = recipe.name, *column.key, column.metric, list(recipe.checkpoints)
            yield SeedScore(*about, list(map(float, values)), float(values.mean()), spread, column.n)


def _judge(panel: Panel, first: Recipe, second: Recipe) -> Iterator[Verdict]:
    weights = seed_weights(len(first.checkpoints), len(second.checkpoints))
    judged = judge_columns(panel, weights, lambda scores: seed_contrast(scores, weights))
    columns: dict[object, Column] = {column.key: column for column in panel.all_columns}
    copied = _why_no_seeds(panel.results, first) or _why_no_seeds(panel.results, second)
    for key, why in panel.reasons.items():
        column = columns.get(key)
        pairs = [pair for pair in panel.pairs if pair.task.key == key] or [pair for pair in panel.pairs if pair.metric]
        counts: dict[str, Any] = {name: sum(getattr(pair, name) for pair in pairs) for name in ("flagged", "unscored")}
        if not column or copied:
            yield Verdict(*key, reason=why or copied, **counts)
        elif judged[key].reason:
            yield Verdict(*key, reason=judged[key].reason, examples=list(judged[key].examples), **counts)
        else:
            decided = asdict(judged[key].outcome) | counts
            yield Verdict(key.benchmark, key.suite, column.metric, "rate", n=column.n, **decided)


def _with_notes(verdict: Verdict, doubts: Sequence[Doubt]) -> Verdict:
    bearing = (doubt for doubt in doubts if verdict.benchmark == OVERALL or doubt.task in (None, verdict.label))
    return replace(verdict, notes=list(dict.fromkeys(doubt.text for doubt in bearing if doubt.effect == Effect.NOTE)))


def _why_no_seeds(results: Results, recipe: Recipe) -> str | None:
    """Refuse seeds that are copies or saves of one run, since their spread would pass for the noise between seeds."""
    runs, seen = find_runs(results.plan.registry), dict[tuple[str, str], str]()
    for name in recipe.checkpoints:
        run, provenance = run_of(runs, name), results.evaluations[name].provenance
        marks = {"are of one run": run and run.place, "are one model": provenance and provenance.fingerprint}
        for what, mark in marks.items():
            if mark and (other := seen.setdefault((what, mark), name)) != name:
                return f"{other} and {name} {what}, and so are not two seeds of {recipe.name}"
    return None


def _seed_doubts(results: Results, first: Recipe, second: Recipe) -> Iterator[Doubt]:
    runs = find_runs(results.plan.registry)
    for recipe, other in ((first, second), (second, first)):
        if len(recipe.checkpoints) == 1:
            seeds = counted(len(other.checkpoints), "seed")
            text = f"{recipe.name} has one seed, which is taken to vary as much as the {seeds} of {other.name}."
            yield Doubt(Effect.WARNING, text)
        steps = {name: run.steps[name] for name in recipe.checkpoints if (run := run_of(runs, name))}
        if len(ends := sorted({step for step in steps.values() if step is not None})) > 1:
            text = f"The seeds of {recipe.name} end at different steps, from {ends[0]:,} to {ends[-1]:,}."
            yield Doubt(Effect.WARNING, f"{text} One may still be training.")
