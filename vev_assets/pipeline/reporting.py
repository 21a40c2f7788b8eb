"""The `report` step: gather the figures and their provenance, and write the files."""

import importlib.metadata
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

import vev_assets
from vev_assets.contamination.average_hash import RULE
from vev_assets.pipeline.cautions import cautions
from vev_assets.pipeline.contamination import contamination_flags, flagged_items, is_checked, usable_indexes
from vev_assets.pipeline.estimates import all_figures
from vev_assets.pipeline.item_table import items_of
from vev_assets.pipeline.items import items
from vev_assets.pipeline.publish import publish
from vev_assets.pipeline.raw import raw_benchmark
from vev_assets.pipeline.run import Evaluation, prepare
from vev_assets.pipeline.workspace import Workspace
from vev_assets.report.contents import FIGURE_TABLES, Report, Work, figure_frame
from vev_assets.report.files import write_files
from vev_assets.scoring.logits import probabilities
from vev_assets.stats.bootstrap import DRAWS
from vev_assets.stats.intervals import LEVEL
from vev_assets.stats.metrics import ECE_BINS
from vev_assets.store.parts import Part


def write_report(workspace: Workspace, evaluations: Sequence[Evaluation]) -> Report:
    plan, prepared = workspace.plan, prepare(workspace)
    evaluations = sorted(evaluations, key=lambda evaluation: list(plan.checkpoints).index(evaluation.checkpoint))
    cells = {(key, done.checkpoint): part for done in evaluations for key, part in done.scores.items()}
    report = Report(
        baseline=plan.baseline,
        figures=all_figures(workspace, cells),
        work=sum((done.work for done in evaluations), Work()),
        notices=list(dict.fromkeys(task.benchmark.notice for task in plan.tasks if task.benchmark.notice)),
        warnings=cautions(workspace, evaluations),
        failures=[*prepared.failures, *(failure for done in evaluations for failure in done.failures)],
        benchmarks=[
            {"benchmark": task.name, "suite": task.suite_name, "max_side": task.max_side}
            | {"source": raw_benchmark(workspace, task.name).facts, **items(workspace, task).facts}
            for task in prepared.tasks
        ],
        runs=[
            {"benchmark": task.name, "suite": task.suite_name, "checkpoint": done.checkpoint}
            | {**done.predictions[task.key].facts, "unparsed": done.scores[task.key].facts["unparsed"]}
            | {"contamination_checked": is_checked(workspace, done.checkpoint)}
            for done in evaluations
            for task in prepared.tasks
            if task.key in done.scores
        ],
        method={
            "level": LEVEL,
            "draws": DRAWS,
            "seed": plan.settings.run.seed,
            "ece_bins": ECE_BINS,
            "contamination_rule": RULE,
            "versions": {"vev": vev_assets.__version__}
            | {name: importlib.metadata.version(name) for name in ("torch", "transformers")},
        },
    )
    write_files(workspace.home.reports, report, _item_rows(workspace, evaluations), _contamination(workspace))

    for name in FIGURE_TABLES:
        workspace.parts.write(name, (), Part(figure_frame(name, asdict(report.figures)[name])))
    current = {(), *((corpus,) for corpus in prepared.corpora), *(task.key for task in prepared.tasks)}
    current |= {(*key, checkpoint) for key, checkpoint in cells}
    publish(workspace, lambda key: tuple(key) in current)
    return report


def _item_rows(workspace: Workspace, evaluations: Sequence[Evaluation]) -> Iterator[dict[str, Any]]:
    for done in evaluations:
        for task in (task for task in prepare(workspace).tasks if task.key in done.scores):
            table = done.predictions[task.key].frame.hstack(done.scores[task.key].frame.drop("id"))
            flagged = flagged_items(workspace, task, done.checkpoint)
            table = table.with_columns(flagged=pl.lit(None) if flagged is None else flagged)
            for item, row in zip(items_of(items(workspace, task).frame), table.iter_rows(named=True), strict=True):
                yield {
                    "benchmark": task.name,
                    "suite": task.suite_name,
                    "checkpoint": done.checkpoint,
                    "id": item.id,
                    "kind": item.kind,
                    "answer": item.answer,
                    "candidates": item.candidates,
                    "probabilities": row["logits"] and probabilities(row["logits"]),
                    **row,
                }


def _contamination(workspace: Workspace) -> dict[str, Any]:
    prepared = prepare(workspace)
    return {
        "rule": RULE,
        "corpora": {
            corpus: {**index.facts, "skipped": index.frame.select("path", "error").drop_nulls().to_dicts()}
            for corpus, index in usable_indexes(workspace).items()
        },
        "checkpoints": {
            name: {"trained_on": own.trained_on, "checked": is_checked(workspace, name)}
            for name, own in workspace.plan.checkpoints.items()
        },
        "flags": [
            {"benchmark": task.name, "suite": task.suite_name, **flag}
            for task in prepared.tasks
            for flag in contamination_flags(workspace, task).frame.iter_rows(named=True)
        ],
    }
