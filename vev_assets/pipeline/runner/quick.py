"""Evaluate checkpoints on growing samples, until the verdicts on them are known."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from vev_assets.checkpoints.lineage import find_runs, run_of
from vev_assets.core.errors import VevError
from vev_assets.pipeline.analysis.stopping import has_failed
from vev_assets.pipeline.analysis.verdicts import Pair, compare
from vev_assets.pipeline.context import RunContext
from vev_assets.pipeline.results import Evaluation, Results, earliest
from vev_assets.pipeline.runner.cells import fresh_cells
from vev_assets.pipeline.runner.evaluate import evaluate, load_if_fresh
from vev_assets.pipeline.runner.prepare import prepare
from vev_assets.pipeline.runner.residents import Residents
from vev_assets.pipeline.runner.selection import EVERYTHING, Selection


def quick_checkpoints(context: RunContext, selection: Selection) -> list[str]:
    """Return the checkpoints that may stop early: a quick comparison's, or under `[watch] quick` a report's."""
    if selection.quick:
        return list(selection.checkpoints or ())
    plan = context.plan
    names = dict.fromkeys([*plan.registry.newest_first(), *plan.checkpoints]) if selection.includes("report") else ()
    return [name for name in names if name in plan.checkpoints and plan.is_quick(name)]


def evaluate_quickly(
    context: RunContext, selection: Selection, others: Mapping[str, Evaluation], again: Collection[str] = ()
) -> dict[str, Evaluation]:
    """Evaluate the quick checkpoints. `others` are this run's evaluations, and `again` are not taken as stored."""
    if not (names := quick_checkpoints(context, selection)) or context.models.in_memory:
        return {}
    run = _QuickRun(context, selection, names, others, again)
    with run.residents.holding():
        while True:  # A look that one pair needs is also a new look for each checkpoint's other pairs.
            looks = run.looks
            for pair in run.pairs():
                run.settle(pair)
            if run.looks == looks:
                return {name: run.evaluation(name) for name in names}


def is_open(results: Results, pair: Pair) -> bool:
    """Tell whether the verdict is not known yet, and a further look can be taken."""
    sides = [results.evaluations[name] for name in (pair.against, pair.checkpoint)]
    if (look := earliest(side.look for side in sides)) is None or not all(side.cells for side in sides):
        return False
    if any(side.look == look and results.plan.checkpoints[side.checkpoint].results_only for side in sides):
        return False
    comparison = next(compare(results, [pair]))
    return not (comparison.overall.stopped or has_failed(results, sides, comparison))


def is_at_rest(context: RunContext) -> bool:
    """Tell, from what is stored, whether a run would leave every checkpoint that stopped early where it is."""
    with suppress(VevError, OSError):
        prepared, sides = prepare(context), {}
        for name in context.registry.checkpoints:
            if prepared.failures or not (stored := fresh_cells(context, name, prepared.tasks)):
                return False
            sides[name] = side = Evaluation(name, stored.by_task, skipped={**stored.skipped})
            may_stop = context.plan.is_quick(name) or context.checkpoint(name).results_only
            if any(cell.failure for cell in stored.cells) or not (may_stop or side.look is None):
                return False
        run = _QuickRun(context, EVERYTHING, quick_checkpoints(context, EVERYTHING), sides, ())
        return not any(is_open(Results(context.plan, context.tables, prepared, sides), pair) for pair in run.pairs())
    return False


class _QuickRun:
    def __init__(
        self,
        context: RunContext,
        selection: Selection,
        names: Sequence[str],
        others: Mapping[str, Evaluation],
        again: Collection[str],
    ) -> None:
        self.context, self.selection, self.names, self.again = context, selection, names, again
        self.prepared, self.evaluations = prepare(context, selection), dict(others)
        self.residents = Residents(context, self.prepared.tasks)
        self.looks = 0  # how many have been taken

    def pairs(self) -> Iterator[Pair]:
        """Yield the pair that was asked for, or else each checkpoint with the baseline and with the one before it."""
        if self.selection.quick:
            yield Pair(self.names[0], self.names[1], margin=self.selection.margin)
            return
        runs = find_runs(self.context.registry)
        for name in self.names:
            self.residents.keep_only([name])
            yield Pair(self.context.plan.baseline, name)
            before = run.before(name) if (run := run_of(runs, name)) and self.evaluation(name).cells else []
            if previous := next((other for other in before if self.evaluation(other).cells), None):
                yield Pair(previous, name)

    def settle(self, pair: Pair) -> None:
        """Ask whichever side has fewer items, until the verdict is known."""
        while True:
            sides = {name: self.evaluation(name) for name in (pair.against, pair.checkpoint)}
            if self.residents.finished:
                for name in [*self.residents.finished]:
                    self._look(name, 0)
                continue
            if not is_open(Results(self.context.plan, self.context.tables, self.prepared, sides), pair):
                return
            look = earliest(side.look for side in sides.values()) or 0
            for name in (name for name, side in sides.items() if side.look == look):
                self._look(name, look + 1)

    def evaluation(self, name: str) -> Evaluation:
        """Return the checkpoint's evaluation so far. A quick one has at least the first look."""
        if name not in self.evaluations:
            is_quick, context = name in self.names, self.context
            fresh = name not in self.again and load_if_fresh(
                context, name, self.prepared.tasks, may_be_stopped=is_quick
            )
            self.evaluations[name] = fresh or self._evaluate(name, 0 if is_quick else None)
        return self.evaluations[name]

    def _look(self, name: str, look: int) -> None:
        self.residents.finished.discard(name)
        done, evaluation = self.evaluations[name].work, self._evaluate(name, look)
        cached = max(0, evaluation.work.requests_cached - done.requests_run)  # Earlier looks were this run's work.
        evaluation.work = replace(done + evaluation.work, requests_cached=cached)
        self.evaluations[name] = evaluation

    def _evaluate(self, name: str, look: int | None) -> Evaluation:
        self.looks += 1
        return evaluate(self.context, name, self.selection, look=look, predictor_of=self.residents.predictor)
