"""Estimate the rows of the report's tables, for one checkpoint on one scope."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from vev_assets.core.items import Status
from vev_assets.core.names import counted
from vev_assets.pipeline.analysis.scored_rows import Scope, Scored
from vev_assets.report.schema import Difference, Estimates, Result, Slice, stopped_note
from vev_assets.stats.bootstrap import Estimate, average, estimate, term, usable_rows
from vev_assets.stats.breakdown import slices, subsets
from vev_assets.stats.metrics import ACCURACY, Metric
from vev_assets.stats.paired import paired_difference
from vev_assets.stats.readings import OFFICIAL, READ, READ_DIFFERENTLY, in_reading
from vev_assets.stats.rows import Mask
from vev_assets.suites import AVERAGE


@dataclass(frozen=True)
class ScopeEstimator:
    scope: Scope
    sides: Mapping[str, Scored]  # the checkpoint's, and then any baseline's
    total: int
    seed: int
    notes: Sequence[str | None]  # on each side

    def estimates(self) -> Estimates:
        estimates, sides, seed = Estimates(), list(self.sides.values()), self.seed
        subject = sides[0]
        known = dict[tuple[object, ...], Estimate | None]()  # Two readings with the same scores share one.
        readings = [metric for metric in self.scope.reading_metrics if metric.reads in subject.rows.measures]
        for metric in (*self.scope.metrics, *readings):
            name = metric.name.removeprefix(OFFICIAL).removeprefix(READ)
            values = [side.rows.valued_by(metric.reads).value.tobytes() for side in sides]
            for subset, among in _subsets(metric, [subject]).items():
                if (key := (name, subset, *values[:1])) not in known:
                    known[key] = estimate(metric, subject.rows, among=among, seed=seed)
                self._add(estimates, metric, subset, self._with_count(metric, known[key], among))
            for subset, among in _subsets(metric, sides).items() if self._is_paired(metric) else ():
                if (key := (name, subset, *values)) not in known:
                    known[key] = paired_difference(metric, sides[1].rows, subject.rows, among=among, seed=seed)
                self._add(estimates, metric, subset, known[key], paired=True)
        for tag, value, rows in slices(subject.rows, self.scope.slices):
            for metric in self.scope.metrics:
                if metric.sliced and (figure := estimate(metric, rows, seed=seed)):
                    row = self._fields(metric, "all", replace(figure, note=None), [subject])  # Any slice is partial.
                    estimates.slices.append(Slice(**row, tag=tag, slice=value))
        return estimates

    def averages(self, by_task: Sequence[Sequence[Scored]]) -> Estimates:
        """Average the tasks' headlines, in each reading."""
        estimates, tasks = Estimates(), self.scope.tasks
        self._average(estimates, AVERAGE, [task.metrics[0] for task in tasks], by_task)
        for prefix in (OFFICIAL, READ):
            twins = [in_reading(task.metrics[0], prefix) for task in tasks]
            are_written = [twin.reads in sides[0].rows.measures for twin, sides in zip(twins, by_task, strict=True)]
            if any(are_written):
                chosen = zip(twins, tasks, are_written, strict=True)
                metrics = [twin if is_written else task.metrics[0] for twin, task, is_written in chosen]
                self._average(estimates, prefix + AVERAGE, metrics, by_task)
        return estimates

    def _average(
        self, estimates: Estimates, name: str, headlines: Sequence[Metric], by_task: Sequence[Sequence[Scored]]
    ) -> None:
        mean = replace(ACCURACY, name=name, judged=any(metric.judged for metric in headlines))
        for count in (1, 2) if self._is_paired(mean) else (1,):
            parts = [
                (metric, sides[:count], _subsets(metric, sides[:count]))
                for metric, sides in zip(headlines, by_task, strict=True)
            ]
            for subset in (subset for subset in ("all", "clean") if all(subset in among for *_, among in parts)):
                terms = [
                    term(metric, subject.rows, among[subset], *(side.rows for side in base))
                    for metric, (subject, *base), among in parts
                ]
                self._add(estimates, mean, subset, average(terms, self.seed), paired=count > 1)

    def _with_count(self, metric: Metric, figure: Estimate | None, among: Mask | None) -> Estimate | None:
        """Note on a figure of the reading that is not the headline how many replies it reads differently."""
        if not (figure and metric.name.startswith(READ if self.scope.tasks[0].is_official else OFFICIAL)):
            return figure
        rows = next(iter(self.sides.values())).rows
        if not (count := int(np.nansum(rows.measure(READ_DIFFERENTLY)[usable_rows(metric, rows, among)]))):
            return figure
        remark = f"{counted(count, 'reply is', 'replies are')} read differently"
        return replace(figure, note="; ".join(filter(None, (figure.note, remark))))

    def _judge_of(self, metric: Metric, side: Scored) -> str | None:
        """Return the judge that a figure rests on: as its grader, or for the answers that the rules could not read."""
        grades_answers = metric.reads is None and any(metric in task.metrics for task in self.scope.tasks)
        return side.judge if metric.judged else side.extractor if grades_answers else None

    def _is_paired(self, metric: Metric) -> bool:
        judges = {side.judge for side in self.sides.values()}
        return metric.paired and len(self.sides) > 1 and not (metric.judged and len(judges) > 1)

    def _add(
        self, estimates: Estimates, metric: Metric, subset: str, figure: Estimate | None, *, paired: bool = False
    ) -> None:
        if not figure:
            return
        count = 2 if paired else 1
        row = self._fields(metric, subset, figure, list(self.sides.values())[:count])
        notes = [own_note := row["note"], self.notes[0]]
        if paired and self.notes[1] not in (None, self.notes[0]):
            notes.append(f"{list(self.sides)[1]}: {self.notes[1]}")
        row["note"] = "; ".join(filter(None, notes)) or None
        if not paired:
            estimates.results.append(Result(**row))
            return
        if subset != "all" and (unchecked := [name for name, side in self.sides.items() if side.flagged is None]):
            row["note"] = "; ".join(filter(None, (own_note, f"{unchecked[0]} was not checked")))
        estimates.differences.append(Difference(**row, baseline=list(self.sides)[1]))

    def _fields(self, metric: Metric, subset: str, figure: Estimate, compared: Sequence[Scored]) -> dict[str, Any]:
        asked = np.all([side.rows.measure(Status.DEFERRED) != 1 for side in compared], axis=0)
        unscored = asked & np.isnan(sum(side.rows.valued_by(metric.reads).value for side in compared))
        if not asked.all():
            figure = replace(
                figure, note="; ".join(filter(None, (stopped_note(int(asked.sum()), self.total), figure.note)))
            )
        return {
            "benchmark": self.scope.benchmark,
            "suite": self.scope.suite,
            "checkpoint": next(iter(self.sides)),
            "subset": subset,
            "metric": metric.name,
            "unit": metric.unit,
            "items": int(asked.sum()),
            "total": self.total,
            "unscored": int((unscored & metric.applies_to(compared[0].rows) if metric.applies_to else unscored).sum()),
            "judge": self._judge_of(metric, compared[0]),
            **asdict(figure),
        }


def _subsets(metric: Metric, sides: Sequence[Scored]) -> dict[str, Mask | None]:
    known = [side.flagged for side in sides if side.flagged is not None]
    return subsets(metric, sides[0].rows, np.any(known, axis=0) if known else None)
