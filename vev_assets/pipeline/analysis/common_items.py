"""Score a lineup on the items that are scored for all its members and flagged for none."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vev_assets.benchmarks.domains import DOMAIN
from vev_assets.core.names import list_names, n_of
from vev_assets.pipeline.analysis import unread
from vev_assets.pipeline.analysis.cell_parts import CellParts, State
from vev_assets.pipeline.analysis.conditions import (
    ALL_FLAGGED,
    condition_notes,
    overall_notes,
    sample_notes,
    weight_notes,
)
from vev_assets.pipeline.analysis.evidence import Paired, cluster_images, tasks_sharing_images
from vev_assets.pipeline.analysis.lineup import Lineup, line_up, why_not
from vev_assets.pipeline.plan import Task, TaskKey
from vev_assets.pipeline.results import Evaluation, Results, earliest
from vev_assets.report.schema import STOPPED_EARLY, Doubt, Effect
from vev_assets.stats.blocks import BlockScores, Indices, block_scores, blocks_of, weighted_mean
from vev_assets.stats.bootstrap import in_whole_groups
from vev_assets.stats.rows import Floats
from vev_assets.stats.verdict import LEAST_COVERAGE, Outcome
from vev_assets.suites import OVERALL

_OVERALL = TaskKey(OVERALL, None)


@dataclass(frozen=True)
class Column:
    """A column has every member's rate on one task, or the weighted mean of those rates."""

    task: Task | None
    metric: str
    n: int
    scores: BlockScores
    weight: float = 1.0  # its share of the mean
    shortfall: str | None = None  # It says so if few items are scored for all, though enough are for each.

    @property
    def key(self) -> TaskKey:
        return self.task.key if self.task else _OVERALL


@dataclass(frozen=True)
class Panel:
    """A panel is a lineup with its scores."""

    results: Results
    members: Sequence[Evaluation]
    left_out: Mapping[str, str]
    pairs: Sequence[Paired]  # for each task, with a `metric` if it has a column
    columns: Sequence[Column]  # of the tasks
    overall: Column | None
    refusal: str | None  # why there is no overall verdict

    @property
    def names(self) -> list[str]:
        return [side.checkpoint for side in self.members]

    @property
    def look(self) -> int | None:
        """Return the look that it is limited to, if a member stopped early."""
        return earliest(side.look for side in self.members)

    @property
    def sample(self) -> str | None:
        """Return a clause on how few items it has, if a member stopped early."""
        sizes = [(self.results.items(pair.task).meta, pair.deferred) for pair in self.pairs if pair.metric]
        if not any(deferred for _, deferred in sizes):
            return None
        items = n_of(sum(table.rows - deferred for table, deferred in sizes), sum(table.total for table, _ in sizes))
        names = [side.checkpoint for side in self.members if side.look == self.look]
        if final := [name for name in names if self.results.plan.checkpoints[name].results_only]:
            return f"on {items} items, since {list_names(final)} {STOPPED_EARLY} and cannot be run again"
        return f"on {items} items, since {list_names(names)} {STOPPED_EARLY}"

    @property
    def all_columns(self) -> list[Column]:
        return [*filter(None, [self.overall]), *self.columns]

    @property
    def reasons(self) -> dict[TaskKey, str | None]:
        """Return, for the mean and then for each task, why nothing can be said of it, if so."""
        return {_OVERALL: self.refusal} | {pair.task.key: pair.refusal or pair.exemption for pair in self.pairs}

    def unread_fault(
        self, column: Column, weights: Floats, outcome: Outcome, judge: Callable[[BlockScores], Outcome]
    ) -> tuple[str, list[str]] | None:
        """Return why unread replies take a verdict away, if they do, and some of them.

        The verdict is on a sum with these weights, whose signs make the two sides. `judge` gives it for other scores.
        """
        scores = column.scores
        if not len(scores.unread.block):
            return None
        sides = [np.maximum(sign * weights, 0) / np.maximum(sign * weights, 0).sum() for sign in (-1, 1)]
        shares = float(sides[0] @ scores.unread.shares), float(sides[1] @ scores.unread.shares)
        side = unread.side_at_fault(outcome, lambda side: judge(scores.crediting(sides[side], sides[1 - side])), shares)
        if side is None:
            return None
        index = int(np.argmax(sides[side] * scores.unread.shares))
        worst = max(self.columns, key=lambda other: other.weight * other.scores.unread.shares[index])
        task = column.task or worst.task
        assert task
        why, examples = unread.explain(task, self.members[index])
        return why if column.task else f"on {task.label}, {why}", examples

    def notes(self, reference: int) -> Iterator[Doubt]:
        """Yield how the members' conditions differ from those of one of them, and what the mean leaves out."""
        first, found = self.members[reference], dict[tuple[str, str | None], dict[str, str]]()
        others = [side for side in self.members if side is not first]
        for side in others:
            by_task = [(note, pair.task.label) for pair in self.pairs for note in condition_notes(pair, first, side)]
            on_all = [(note, None) for note in overall_notes(self.results, self.pairs, first, side)]
            for note, label in (*by_task, *on_all):
                found.setdefault((note.partition(" (")[0], label), {})[side.checkpoint] = note
        for (gist, label), notes in found.items():
            text = next(iter(notes.values())) if len(set(notes.values())) == 1 else gist
            whose = f"{list_names(list(notes))} against {first.checkpoint}: " if len(notes) < len(others) else ""
            yield Doubt(Effect.NOTE, whose + text, label)
        if self.sample:
            yield Doubt(Effect.NOTE, self.sample)
        elif samples := [
            f"{pair.task.label} {note}" for pair in self.pairs for note in sample_notes(self.results, pair)
        ]:
            yield Doubt(Effect.NOTE, f"on a sample ({list_names(samples)})")
        for column in self.columns:
            if column.task and column.shortfall:
                yield Doubt(Effect.OBSTACLE, f"On {column.task.label}, {column.shortfall}.", column.task.label)
        for pair in (pair for pair in self.pairs if not pair.metric):
            text = f"{pair.task.label} is left out, since {pair.refusal or pair.exemption}."
            yield Doubt(Effect.OBSTACLE if pair.refusal else Effect.WARNING, text, pair.task.label)
        yield from (Doubt(Effect.NOTE, note, OVERALL) for note in weight_notes(self.results))


class Panels:
    """This builds the panels of one analysis, which share what they read."""

    def __init__(self, results: Results) -> None:
        self.results, self.cells = results, CellParts(results)
        self._sharing, self._blocks_by_task = tasks_sharing_images(results.prepared), dict[TaskKey, Indices]()

    def of(self, names: Sequence[str], *, whole: bool = False) -> Panel:
        """Return the panel of as many of these checkpoints as can be compared. With `whole`, it has all or refuses."""
        incomplete = dict[str, str]()
        while True:
            lineup = line_up(self.results, [name for name in names if name not in incomplete], whole=whole)
            members = [self.results.evaluations[name] for name in lineup.members]
            scored = [self._score(pair, members) for pair in lineup.pairs]
            lacking = dict(ChainMap(*(names for pair, _, names in scored if self.results.plan.weight(pair.task))))
            if whole or not lacking:
                lineup = Lineup(lineup.members, [pair for pair, *_ in scored], {**incomplete, **lineup.left_out})
                return self._gather(lineup, [column for _, column, _ in scored if column], whole)
            incomplete |= lacking

    def _gather(self, lineup: Lineup, columns: Sequence[Column], whole: bool) -> Panel:
        """Add the mean. A benchmark under several protocols counts once, by the one with the most items."""
        plan = self.results.plan
        largest = {column.key.benchmark: column for column in sorted(columns, key=lambda column: column.n)}
        weights = [
            plan.weight(column.task) if column.task and largest[column.key.benchmark] is column else 0.0
            for column in columns
        ]
        absent = [pair for pair in lineup.pairs if pair.task.name not in largest and plan.weight(pair.task)]
        unreadable = [pair for pair in absent if pair.task.key not in self.results.prepared.items]
        refused = [pair for pair in absent if pair.refusal] if whole else unreadable
        overall, refusal = None, why_not(refused) if refused else None
        if total := sum(weights):
            columns = [replace(column, weight=weight / total) for column, weight in zip(columns, weights, strict=True)]
            mean = weighted_mean([column.scores for column in columns], [column.weight for column in columns])
            overall = Column(None, "mean_rate", sum(column.n for column in columns if column.weight), mean)
        elif not refusal:
            refusal = why_not(absent) if lineup.members else "no checkpoint has complete results"
        members = [self.results.evaluations[name] for name in lineup.members]
        return Panel(self.results, members, lineup.left_out, lineup.pairs, columns, overall, refusal)

    def _blocks(self, task: Task) -> Indices:
        """Return each item's block. Where benchmarks share an image, its questions share a block."""
        if task.key not in self._blocks_by_task:
            items = self.results.items(task).frame
            keys = cluster_images(items) if task.key in self._sharing else task.name + items["cluster"]
            self._blocks_by_task[task.key] = blocks_of(keys)
        return self._blocks_by_task[task.key]

    def _score(self, pair: Paired, members: Sequence[Evaluation]) -> tuple[Paired, Column | None, dict[str, str]]:
        """Return the task's column; or else the members that have too few items scored, with the reason."""
        task, results = pair.task, self.results
        if not (pair.is_possible and members):
            return pair, None, {}
        rows = self.cells.item_rows(task)
        asked = results.asked(task, *members)
        pair = replace(pair, deferred=int((~asked).sum()))
        inside = asked & (rows.tag(DOMAIN) == pair.domain) if pair.domain else asked
        flagged = results.findings.out_of_verdict(list(set(results.trained_on(*members))), task)
        rates = [metric for metric in task.metrics if metric.unit == "rate" and not (metric.judged and pair.by_rule)]
        for metric in rates:
            states = np.array([self.cells.states(task, side, metric) for side in members])
            counts = inside & (states != State.NOT_APPLICABLE).all(axis=0)
            if not (counts & (states <= State.UNREAD)).any():
                continue
            common = counts & (states <= State.UNREAD).all(axis=0)
            pair = replace(pair, unscored=int((counts & ~common).sum()), flagged=int((flagged & common).sum()))
            expected = counts & (states != State.WITHHELD).all(axis=0)
            total, least = int(expected.sum()), LEAST_COVERAGE * expected.sum()
            each = {
                side.checkpoint: int((row[expected] <= State.UNREAD).sum())
                for side, row in zip(members, states, strict=True)
            }
            if lacking := {name: _too_few(count, total, name) for name, count in each.items() if count < least}:
                reasons = {name: f"on {task.label}, {why}" for name, why in lacking.items()}
                return replace(pair, refusal=next(iter(lacking.values()))), None, reasons
            shortfall = _too_few(int(common.sum()), total, "all") if common.sum() < least else None
            if not (among := in_whole_groups(metric, rows, common & ~flagged)).any():
                continue
            block = self._blocks(task)[among]
            parts, gains = zip(*(self.cells.parts(task, side, metric, among, block) for side in members), strict=True)
            if np.isfinite(parts).all():
                is_unread = states[:, among] == State.UNREAD
                scores = block_scores(np.array(parts), block, is_unread, sum(gains) / max(1, is_unread.sum()))
                column = Column(task, metric.name, int(among.sum()), scores, shortfall=shortfall)
                return replace(pair, metric=metric.name), column, {}
        why = ALL_FLAGGED if pair.flagged else None if rates else "none of its metrics is a rate"
        return replace(pair, exemption=why, refusal=None if why else "no item is scored"), None, {}


def _too_few(count: int, total: int, whom: str) -> str:
    return f"only {n_of(count, total)} items are scored for {whom}, which is under {LEAST_COVERAGE:.0%}"
