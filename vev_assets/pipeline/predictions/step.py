"""The `predictions` step runs one checkpoint on any number of benchmarks, with at most one model load."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from vev_assets.benchmarks.base import PLAIN
from vev_assets.core.errors import Failure
from vev_assets.core.items import Kind
from vev_assets.core.names import counted
from vev_assets.core.requests import Request
from vev_assets.core.work import Work
from vev_assets.models.protocol import Outcome, RequestError
from vev_assets.pipeline.context import RunContext, once_per_run
from vev_assets.pipeline.items.step import items
from vev_assets.pipeline.items.table import up_to
from vev_assets.pipeline.plan import CellKey, Task, TaskKey
from vev_assets.pipeline.predictions.backends import Backend
from vev_assets.pipeline.predictions.cues import cues_for
from vev_assets.pipeline.predictions.history import record_evaluation
from vev_assets.pipeline.predictions.looks import last_look
from vev_assets.pipeline.predictions.predictor import Predictor
from vev_assets.pipeline.predictions.prompting import as_asked, examples_digest
from vev_assets.pipeline.predictions.recorded import recorded_cell
from vev_assets.pipeline.predictions.requests import closed_kinds, rows_at_once
from vev_assets.pipeline.predictions.table import (
    CELL_SCHEMA,
    PREDICTIONS,
    Conditions,
    Predictions,
    row_for_row,
    summarise,
)
from vev_assets.prompts.cues import Cue
from vev_assets.store.partitions import Partition

_FAULTS_LISTED = 100


def predictions(
    context: RunContext, predictor: Predictor, tasks: Sequence[Task], look: int | None = None
) -> dict[TaskKey, Predictions]:
    """Return a partition for each task, row for row with its items. With a `look`, the rows after it stay empty."""
    cues, name = task_cues(context, predictor, tasks), predictor.name
    tasks = [as_asked(context, task, name) for task in tasks]
    predictor.confirm(lambda: (batch.values() for batch in request_batches(context, predictor, tasks, cues)))
    partitions, stale, inputs = dict[TaskKey, Predictions](), list[tuple[Task, Conditions]](), {}
    for task in tasks:
        table = items(context, task)
        used = {kind: cues[kind] for kind in closed_kinds(task, table.frame) if kind in cues}
        reached = last_look(predictor, task, table.frame, cues, look)
        conditions = Conditions(
            predictor.provenance, used, task.max_side, task.wording or PLAIN, task.prompting.settings, reached
        )
        inputs[task.key] = (
            table.version,
            asdict(conditions),
            task.protocol,
            examples_digest(task),
        )
        if fresh := context.tables.peek(PREDICTIONS, CellKey(task.key, name), inputs[task.key]):
            partitions[task.key] = fresh
            predictor.work += Work(requests_cached=fresh.frame["request_key"].count())
        else:
            stale.append((task, conditions))
    if predictor.backend.capabilities.answers_requests:
        built = _ask(context, predictor, stale, cues)
    else:
        built = [recorded_cell(context, name, task, conditions) for task, conditions in stale]
    for (task, _), partition in zip(stale, built, strict=True):
        partitions[task.key] = context.tables.put(PREDICTIONS, CellKey(task.key, name), inputs[task.key], partition)
    looks = [(task, partitions[task.key].meta.look) for task in tasks]
    record_evaluation(context, name, looks, {kind.value: asdict(cue) for kind, cue in cues.items()})
    return partitions


def task_cues(context: RunContext, predictor: Predictor, tasks: Sequence[Task]) -> dict[Kind, Cue]:
    asked = (as_asked(context, task, predictor.name) for task in tasks)
    kinds = {kind for task in asked for kind in closed_kinds(task, items(context, task).frame)}
    return cues_for(context, predictor, kinds)


def unanswered(context: RunContext, predictor: Predictor, tasks: Sequence[Task]) -> list[Request]:
    """Return what `predictions` would ask the model. To know it, the cues are probed."""
    missing = dict[str, Request]()
    for batch in request_batches(context, predictor, tasks, task_cues(context, predictor, tasks)):
        stored = set(predictor.cache.rows(batch)["request_key"])
        missing |= {key: request for key, request in batch.items() if key not in stored}
    return list(missing.values())


def request_batches(
    context: RunContext, predictor: Predictor, tasks: Sequence[Task], cues: Mapping[Kind, Cue]
) -> Iterator[dict[str, Request]]:
    """Yield the requests by key, as many at a time as their predictions fit in memory."""
    for task in (as_asked(context, task, predictor.name) for task in tasks):
        table = _asked_items(context, task)
        for rows in table.iter_slices(max(1, rows_at_once(task, len(table)))):
            yield {request.key: request for request in predictor.backend.requests(task, rows, cues)}


def _asked_items(context: RunContext, task: Task, look: int | None = None) -> pl.DataFrame:
    return up_to(items(context, task).frame, look).remove("over_budget")


@once_per_run
def _all_requests(
    context: RunContext,
    task: Task,
    look: int | None,
    backend: type[Backend],
    cues: tuple[tuple[Kind, str], ...],
    _asking: Hashable,
) -> list[Request]:
    """Return a task's requests. Most checkpoints have the same cues and prompts, and so the same requests."""
    return backend.requests(task, _asked_items(context, task, look), {kind: Cue(text, "") for kind, text in cues})


def _ask(
    context: RunContext, predictor: Predictor, stale: Sequence[tuple[Task, Conditions]], cues: Mapping[Kind, Cue]
) -> list[Predictions]:
    """Send the tasks that fit in memory to the model together, since they may share images."""
    tables = {task.key: _asked_items(context, task, conditions.look) for task, conditions in stale}
    cue_texts = tuple(sorted((kind, cue.text) for kind, cue in cues.items()))
    together = {
        task.key: _all_requests(
            context,
            task,
            conditions.look,
            type(predictor.backend),
            cue_texts,
            (task.prompting, task.by_logits, task.max_new_tokens),
        )
        for task, conditions in stale
        if rows_at_once(task, len(tables[task.key])) == len(tables[task.key])
    }
    outcomes, built = iter(predictor.answer([request for batch in together.values() for request in batch])), []
    for task, conditions in stale:
        if (requests := together.get(task.key)) is not None:
            cell = _tabulate(tables[task.key]["id"], requests, [next(outcomes) for _ in requests])
        else:
            cell = pl.concat(_ask_in_slices(predictor, task, tables[task.key], cues))
        table = up_to(whole := items(context, task).frame, conditions.look)
        if len(cell) < len(table):
            cell = row_for_row(table, cell).with_columns(unasked=table["over_budget"])
        failures = _list_failures(f"{predictor.name} on {task.label}", table, cell)
        summary = summarise(cell, conditions)
        built.append(Partition(summary, row_for_row(whole, cell), failures, is_provisional=bool(failures)))
    return built


def _ask_in_slices(
    predictor: Predictor, task: Task, table: pl.DataFrame, cues: Mapping[Kind, Cue]
) -> Iterator[pl.DataFrame]:
    slices = list(table.iter_slices(rows_at_once(task, len(table))))
    for number, rows in enumerate(slices, 1):
        requests = predictor.backend.requests(task, rows, cues)
        outcomes = predictor.answer(requests, part=f" on {task.label}, part {number} of {len(slices)}")
        yield _tabulate(rows["id"], requests, outcomes).with_columns(logits=pl.lit(None, CELL_SCHEMA["logits"]))


def _tabulate(ids: Iterable[str], requests: Sequence[Request], outcomes: Sequence[Outcome]) -> pl.DataFrame:
    rows: list[dict[str, Any]] = [
        {"id": id_, "cue": request.cue, "request_key": request.key}
        | ({"error": outcome.message} if isinstance(outcome, RequestError) else vars(outcome))
        for id_, request, outcome in zip(ids, requests, outcomes, strict=True)
    ]
    return pl.DataFrame(rows, schema=CELL_SCHEMA)


def _list_failures(subject: str, table: pl.DataFrame, cell: pl.DataFrame) -> list[Failure]:
    """Return a failure for each different error, however many requests met it."""
    faults = table.select("origin", error=cell["error"]).drop_nulls()
    kinds = faults.group_by("error", maintain_order=True).agg(pl.col("origin").first(), pl.len())
    failures = [
        Failure(subject, f"{origin}, and {count - 1:,} more: {error}" if count > 1 else f"{origin}: {error}")
        for error, origin, count in kinds.head(_FAULTS_LISTED).rows()
    ]
    if unlisted := int(kinds["len"][_FAULTS_LISTED:].sum()):
        more = counted(unlisted, "more request")
        failures.append(Failure(subject, f"{more} failed: see `error` in predictions.jsonl."))
    return failures
