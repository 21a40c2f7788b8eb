"""The runner's second stage predicts and scores one checkpoint on the selected benchmarks, with one model load."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from typing import Any

import polars as pl

from vev_assets.core.errors import Failure, VevError
from vev_assets.core.names import checkpoint_label
from vev_assets.core.work import Work
from vev_assets.pipeline.context import RunContext
from vev_assets.pipeline.plan import CellKey, Task, judge_entry
from vev_assets.pipeline.predictions.backends import backend_for, provenance_of
from vev_assets.pipeline.predictions.history import attempting, note_attempt
from vev_assets.pipeline.predictions.predictor import Predictor
from vev_assets.pipeline.predictions.router_statistics import ROUTING, router_statistics
from vev_assets.pipeline.predictions.server_check import standing
from vev_assets.pipeline.predictions.step import predictions
from vev_assets.pipeline.predictions.table import PREDICTIONS
from vev_assets.pipeline.results import CELL_TABLES, Cell, Evaluation
from vev_assets.pipeline.runner.cells import fresh_cells, inputs_digest, store_all, store_some
from vev_assets.pipeline.runner.chunks import ChunkResult, release_predictor
from vev_assets.pipeline.runner.prepare import collect_failures, prepare
from vev_assets.pipeline.runner.selection import EVERYTHING, Selection
from vev_assets.pipeline.runner.variants import (
    ask_variants,
    owed_variants,
    sample_size,
    score_variants,
    stored_variants,
)
from vev_assets.pipeline.scores.step import scores
from vev_assets.pipeline.scores.table import SCORES
from vev_assets.sources import hub
from vev_assets.store.partitions import Partition


def evaluate(
    context: RunContext,
    name: str,
    selection: Selection = EVERYTHING,
    ahead: ChunkResult | None = None,
    *,
    look: int | None = None,
    predictor_of: Callable[[str], AbstractContextManager[Predictor]] | None = None,
) -> Evaluation:
    """Evaluate a checkpoint. Its failures are returned, so that the others go on. `ahead` counts as its work.

    A quick run asks only up to a `look`, and has its own predictors, which stay open for the next.
    """
    release_predictor(context)
    evaluation, tasks = Evaluation(name), prepare(context, selection).tasks
    if not tasks:
        return evaluation
    tables = [table for table in CELL_TABLES if selection.includes(table.name)]
    at_stake = [(table, CellKey(task.key, name)) for table in tables for task in tasks]
    other_failures = list[Failure]()  # A judge's failures or the routers' are no reason to give the checkpoint up.
    with attempting(context, name), collect_failures(context, checkpoint_label(name), evaluation.failures, at_stake):
        opened = predictor_of(name) if predictor_of else closing(Predictor(context, name))
        other_failures = _build_cells(context, evaluation, selection, ahead or ChunkResult(name), opened, look)
    note_attempt(context, name, evaluation.failures[0].message if evaluation.failures else None)
    evaluation.failures += dict.fromkeys(other_failures)
    evaluation.work, context.models.judge_work = evaluation.work + context.models.judge_work, Work()
    return _confirm_weights(context, evaluation)


def load_if_fresh(
    context: RunContext, name: str, tasks: Sequence[Task], *, needs_variants: bool = True, may_be_stopped: bool = False
) -> Evaluation | None:
    """Return the checkpoint's stored evaluation on these tasks, if nothing in it has changed, failed or is lacking."""
    checkpoint, size = context.checkpoint(name), sample_size(context)
    with suppress(VevError, OSError):  # It is reported when the checkpoint is evaluated.
        stored = fresh_cells(context, name, tasks) if checkpoint.results_only or checkpoint.record else None
        if not (stored and standing(context, name).is_settled):
            return None
        is_owed = needs_variants and owed_variants(context, name, tasks, size)
        is_enough = may_be_stopped or checkpoint.results_only or Evaluation(name, stored.by_task).look is None
        if is_enough and not (is_owed or any(cell.failure for cell in stored.cells)):
            asked = stored.cells if backend_for(context, name).capabilities.answers_requests else ()
            cached = sum(cell.predictions.rows - cell.predictions.failed - cell.predictions.unasked for cell in asked)
            note_attempt(context, name, None)
            evaluation = Evaluation(name, stored.by_task, Work(requests_cached=cached), skipped={**stored.skipped})
            evaluation.variants = stored_variants(context, name, tasks, size)
            return _confirm_weights(context, evaluation)
    return None


def _build_cells(
    context: RunContext,
    evaluation: Evaluation,
    selection: Selection,
    ahead: ChunkResult,
    opened: AbstractContextManager[Predictor],
    look: int | None,
) -> list[Failure]:
    """Fill in the evaluation, and return the failures that are not the model's. The model is freed before judging."""
    name, prepared = evaluation.checkpoint, prepare(context, selection).tasks
    with opened as predictor:
        tasks, skip_reason = predictor.backend.runnable(prepared), predictor.backend.skip_reason
        evaluation.skipped = {task.name: why for task in context.plan.tasks if (why := skip_reason(task))}
        try:
            predicted = predictions(context, predictor, tasks, look) if selection.includes("predictions") else {}
            to_route = tasks if selection.includes("router_statistics") else ()
            routed = {task.key: router_statistics(context, predictor, task) for task in to_route}
            variants = ask_variants(context, predictor, tasks, selection)
        finally:
            cached = max(0, predictor.work.requests_cached - ahead.work.requests_run)
            evaluation.work, predictor.work = replace(predictor.work + ahead.work, requests_cached=cached), Work()
    computed, others = pl.Series(list(predictor.computed | ahead.keys), dtype=pl.String).implode(), list[Failure]()
    for task in tasks:
        answers, routing = predicted.get(task.key), routed.get(task.key)
        failures = [] if predictor.checkpoint.results_only or not answers else list(answers.failures)
        evaluation.failures += failures
        partitions: dict[str, Partition[Any]] = {ROUTING.name: routing} if routing else {}
        has_answers = answers and not (predictor.checkpoint.results_only and answers.meta.failed == answers.meta.rows)
        if answers and has_answers and selection.includes("scores"):
            partitions = {SCORES.name: (scored := scores(context, task, name, answers)), **partitions}
            failures += [failure for partition in partitions.values() for failure in partition.failures]
            evaluation.computed[task.key] = int(answers.frame["request_key"].is_in(computed).sum())
            evaluation.cells[task.key] = Cell(
                CellKey(task.key, name),
                inputs_digest(context, task, name),
                {table: partition.version for table, partition in {PREDICTIONS.name: answers, **partitions}.items()},
                answers.meta,
                scored.meta,
                routing.meta if routing else None,
                failures[0].message if failures else None,
            )
        others += [failure for partition in partitions.values() for failure in partition.failures]
    if selection.has_whole_checkpoints:
        store_all(context, evaluation, prepared)
    elif predicted:
        store_some(context, evaluation, predicted)
    score_variants(context, evaluation, variants, tasks)
    return others


def _confirm_weights(context: RunContext, evaluation: Evaluation) -> Evaluation:
    """Note on the evaluation what keeps a server or the hub from confirming that it is of the present weights."""
    name, checkpoint = evaluation.checkpoint, context.checkpoint(evaluation.checkpoint)
    if not evaluation.cells:
        return evaluation
    provenance, revision = provenance_of(context, name), checkpoint.settings.revision
    is_downloaded = provenance.revision and not (provenance.url or checkpoint.series or checkpoint.results_only)
    if is_downloaded and hub.may_have_moved(revision):
        try:
            hub.latest_commit(provenance.model, revision)
        except VevError as error:
            evaluation.hub_error = str(error)
    servers = {name: "its server"}
    for task in context.plan.tasks:
        if task.judge and (cell := evaluation.cells.get(task.key)) and (cell.scores.judge or cell.scores.extractor):
            servers[judge_entry(task.judge)] = f"the server of the judge {task.judge}"
    for model, server in servers.items():
        with suppress(VevError, OSError):  # It is among the failures.
            if why := standing(context, model).unconfirmed:
                return replace(evaluation, unconfirmed=f"{server} {why}")
    return evaluation
