"""From scores and flags to every figure in the report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from vev_assets.pipeline.contamination import contamination_flags, flagged_items
from vev_assets.pipeline.items import items
from vev_assets.pipeline.plan import POOLED, Task
from vev_assets.pipeline.scores import to_rows
from vev_assets.pipeline.workspace import Workspace
from vev_assets.report.contents import Difference, Figures, Result, Slice
from vev_assets.stats.bootstrap import Estimate, difference, estimate
from vev_assets.stats.breakdown import slices, subsets
from vev_assets.stats.metrics import ACCURACY, ECE, Metric
from vev_assets.stats.rows import Mask, Rows
from vev_assets.store.parts import Part
from vev_assets.suites import Suite

Cells = Mapping[tuple[tuple[str, str], str], Part]  # (task key, checkpoint) -> its scores


@dataclass(frozen=True)
class Scope:
    """The items that one row of a table stands for: a task's, or those of a suite's tasks together."""

    benchmark: str
    suite: str | None
    tasks: Sequence[Task]
    metrics: Sequence[Metric]
    slices: Sequence[str] = ()


@dataclass(frozen=True)
class Scored:
    rows: Rows
    flagged: Mask | None  # None where contamination was not checked


def all_figures(workspace: Workspace, cells: Cells) -> Figures:
    figures = Figures()
    for scope in _scopes(workspace.plan.tasks):
        ready = [name for name in workspace.plan.checkpoints if all((task.key, name) in cells for task in scope.tasks)]
        for checkpoint in ready:
            baseline = workspace.plan.baseline
            compared = [checkpoint, baseline] if checkpoint != baseline and baseline in ready else [checkpoint]
            stored = _stored_figures(workspace, scope, cells, compared)
            figures.results += [Result(**row) for row in stored["results"]]
            figures.differences += [Difference(**row) for row in stored["differences"]]
            figures.slices += [Slice(**row) for row in stored["slices"]]
    return figures


def _scopes(tasks: Sequence[Task]) -> list[Scope]:
    by_suite: dict[str | None, tuple[Suite | None, list[Task]]] = {}
    for task in tasks:
        by_suite.setdefault(task.suite_name, (task.suite, []))[1].append(task)
    scopes = []
    for name, (suite, members) in by_suite.items():
        scopes += [Scope(task.name, name, [task], task.metrics, task.benchmark.slices) for task in members]
        if suite and suite.pooled:
            scopes.append(Scope(POOLED, name, members, (ACCURACY, ECE)))
    return scopes


def _stored_figures(workspace: Workspace, scope: Scope, cells: Cells, compared: Sequence[str]) -> Mapping[str, Any]:
    """The figures of the first checkpoint named, against the second if there is one."""
    plan = workspace.plan
    inputs = [
        plan.settings.run.seed,
        [contamination_flags(workspace, task).version for task in scope.tasks],
        [
            (name, plan.checkpoints[name].trained_on, [cells[task.key, name].version for task in scope.tasks])
            for name in compared
        ],
    ]

    def build() -> Part:
        scored = {name: _scored(workspace, scope, cells, name) for name in compared}
        total = sum(items(workspace, task).facts["total"] for task in scope.tasks)
        return Part(pl.DataFrame(), asdict(_figures(scope, scored, total, plan.settings.run.seed)))

    return workspace.derive("figures", [scope.benchmark, scope.suite or "", compared[0]], inputs, build).facts


def _scored(workspace: Workspace, scope: Scope, cells: Cells, checkpoint: str) -> Scored:
    tables = [items(workspace, task).frame for task in scope.tasks]
    if len(tables) > 1:  # a cluster's name is unique only within its benchmark
        tables = [table.select(cluster=f"{index} " + pl.col("cluster")) for index, table in enumerate(tables)]
    rows = to_rows(pl.concat(tables), pl.concat(cells[task.key, checkpoint].frame for task in scope.tasks))
    flags = [flagged for task in scope.tasks if (flagged := flagged_items(workspace, task, checkpoint)) is not None]
    return Scored(rows, pl.concat(flags).to_numpy() if flags else None)


def _figures(scope: Scope, scored: Mapping[str, Scored], total: int, seed: int) -> Figures:
    (checkpoint, own), *against = scored.items()
    figures = Figures()

    def fields(metric: Metric, subset: str, found: Estimate, *sides: Scored) -> dict[str, Any]:
        return {
            "benchmark": scope.benchmark,
            "suite": scope.suite,
            "checkpoint": checkpoint,
            "subset": subset,
            "metric": metric.name,
            "unit": metric.unit,
            "items": len(own.rows),
            "total": total,
            "unscored": int(np.isnan(sum(side.rows.value for side in sides)).sum()),
            **asdict(found),
        }

    for metric in scope.metrics:
        for subset, among in subsets(metric, own.rows, own.flagged).items():
            if found := estimate(metric, own.rows, among=among, seed=seed):
                figures.results.append(Result(**fields(metric, subset, found, own)))
        for name, base in against:
            known = [side.flagged for side in (own, base) if side.flagged is not None]
            for subset, among in subsets(metric, own.rows, np.any(known, axis=0) if known else None).items():
                if found := difference(metric, base.rows, own.rows, among=among, seed=seed):
                    row = fields(metric, subset, found, own, base)
                    if among is not None and len(known) == 1:
                        row["note"] = f"{name if base.flagged is None else checkpoint} was not checked"
                    figures.differences.append(Difference(**row, baseline=name))
    for tag, value, rows in slices(own.rows, scope.slices):
        for metric in scope.metrics:
            if metric.sliced and (found := estimate(metric, rows, seed=seed)):
                row = fields(metric, "all", replace(found, note=None), own)  # a slice is partial by design
                figures.slices.append(Slice(**row, tag=tag, slice=value))
    return figures
