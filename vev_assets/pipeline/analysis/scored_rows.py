"""Give the statistics their scores and flags, and list the sets of tasks that figures are computed on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from vev_assets.pipeline.plan import Plan, Task
from vev_assets.pipeline.results import Evaluation, Results
from vev_assets.pipeline.scores.table import SCORES, to_rows
from vev_assets.stats.calibration import calibration_metrics
from vev_assets.stats.metrics import ACCURACY, Metric
from vev_assets.stats.readings import OFFICIAL, READ, in_reading
from vev_assets.stats.rows import Mask, Rows
from vev_assets.suites import AVERAGE, POOLED

_STORED_TYPES = ("report/schema.py", "report/diagnostics.py", "report/examples.py")
ANALYSIS_CODE = (*SCORES.code, "pipeline/contamination", "pipeline/analysis", *_STORED_TYPES)


@dataclass(frozen=True)
class Scope:
    """A scope is the items that one row of a table stands for: a task's, or those of a suite's tasks together."""

    benchmark: str
    suite: str | None
    tasks: Sequence[Task]
    metrics: Sequence[Metric]
    slices: Sequence[str] = ()
    reading_metrics: Sequence[Metric] = ()  # those of `metrics` under the name of a reading, which have no slices

    @property
    def label(self) -> str:
        return f"{self.benchmark}|{self.suite}"

    def is_in(self, evaluation: Evaluation) -> bool:
        return all(task.key in evaluation.cells for task in self.tasks)


@dataclass(frozen=True)
class Scored:
    rows: Rows
    flagged: Mask | None  # None where contamination was not checked
    judge: str | None
    extractor: str | None = None

    def where(self, mask: Mask) -> "Scored":
        return replace(self, rows=self.rows.where(mask), flagged=None if self.flagged is None else self.flagged[mask])


def scopes_of(plan: Plan) -> list[Scope]:
    scopes, calibration = [], calibration_metrics(plan.settings.run.coverage)
    for name, suite in {task.suite_name: task.suite for task in plan.tasks}.items():
        members = [task for task in plan.tasks if task.suite_name == name]
        scopes += [
            Scope(task.name, name, [task], (*task.metrics, *calibration), task.benchmark.slices, task.reading_metrics)
            for task in members
        ]
        if suite and suite.pooled:
            pooled = [metric for metric in calibration if metric.drawn]  # Each benchmark has its own temperature.
            readings = [in_reading(ACCURACY, prefix) for prefix in (OFFICIAL, READ)]
            scopes.append(Scope(POOLED, name, members, (ACCURACY, *pooled), reading_metrics=readings))
        if suite and suite.averaged:
            scopes.append(Scope(AVERAGE, name, [task for task in members if task.name in suite.averaged], ()))
    return scopes


def scored(results: Results, tasks: Sequence[Task], evaluation: Evaluation) -> Scored:
    tables, cells = [results.items(task).frame for task in tasks], [evaluation.cells[task.key] for task in tasks]
    if len(tables) > 1:  # A cluster's name is unique only within its benchmark.
        tables = [table.select(cluster=f"{index} " + pl.col("cluster")) for index, table in enumerate(tables)]
    scores = pl.concat([cell.frame(results.tables, SCORES) for cell in cells], how="diagonal")
    flags = [results.findings.flagged(results.trained_on(evaluation), task) for task in tasks]
    known = [flagged for flagged in flags if flagged is not None]
    judge = next(filter(None, (cell.scores.judge for cell in cells)), None)
    extractor = next(filter(None, (cell.scores.extractor for cell in cells)), None)
    flagged = pl.concat(known).to_numpy() if len(known) == len(tasks) else None
    return Scored(to_rows(pl.concat(tables), scores), flagged, judge, extractor)


def scored_version(results: Results, tasks: Sequence[Task], evaluation: Evaluation) -> object:
    """Return a value that changes whenever `scored` would."""
    flags = [results.findings.version(results.trained_on(evaluation), task) for task in tasks]
    return evaluation.checkpoint, flags, [evaluation.cells[task.key].versions[SCORES.name] for task in tasks]
