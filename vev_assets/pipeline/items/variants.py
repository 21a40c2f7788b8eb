"""Make the variants of a sample of a task's items: as they are, without images, and with the options rotated."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from vev_assets.pipeline.items.sampling import sample, source_ids
from vev_assets.pipeline.items.table import FIELD, TAG, images_of, items_of
from vev_assets.pipeline.plan import BLIND, ROTATED, Task
from vev_assets.prompts.prompting import Prompting, Question
from vev_assets.prompts.rotation import lists_options, rotate, why_left_alone

ROW = "item_row"  # the column with an item's place among the task's ordinary items
ROTATION, ROTATED_ITEM = "rotation", "rotated_item"  # The second has the id that all of an item's rotations share.
CIRCULAR = "circular_accuracy"
NO_IMAGE, POSITIONS = "no item has an image", "its answers are positions in the image"
CLASS_LIST = "the options are the benchmark's list of classes"


def vary(
    task: Task, table: pl.DataFrame, seed: int, promptings: Sequence[Prompting]
) -> tuple[pl.DataFrame, dict[str, int]]:
    """Return the rows of the task's variant, and how many sampled items it leaves alone for each reason."""
    assert task.variant
    askable = table.with_row_index(ROW).remove("over_budget")
    rows = askable.filter(sample(task, askable, task.variant.size * task.samples, seed))
    if task.variant.kind == BLIND:
        return _blind(task, rows)
    return _rotated(task, rows, promptings) if task.variant.kind == ROTATED else (rows, {})


def _blind(task: Task, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """Return the rows as they are, since the images are dropped when the whole conversation is put together."""
    if task.benchmark.scorer and task.benchmark.scorer.reads_positions:
        return rows.clear(), {POSITIONS: len(rows)}
    return (rows, {}) if rows["images"].list.len().sum() else (rows.clear(), {NO_IMAGE: len(rows)})


def _rotated(task: Task, rows: pl.DataFrame, promptings: Sequence[Prompting]) -> tuple[pl.DataFrame, dict[str, int]]:
    """Give each rotation a row in its item's cluster. A benchmark that has rotations of its own keeps those."""
    group = next((TAG + metric.group for metric in task.metrics if metric.name == CIRCULAR and metric.group), "")
    rows = rows.with_columns((pl.col(group) if group in rows.columns else pl.lit(None, pl.String)).alias(ROTATED_ITEM))
    passes = source_ids(rows).cast(pl.Int64, strict=False).fill_null(0)  # MMBench's later passes have higher ids.
    rows = rows.with_columns(passes.alias(ROTATION))
    rows = rows.with_columns(pl.col(ROTATION).rank("ordinal").over(ROTATED_ITEM).cast(pl.Int64) - 1)
    if task.benchmark.classes:
        return rows.clear(), {CLASS_LIST: len(rows)}
    given, others = rows.drop_nulls(ROTATED_ITEM), rows.filter(pl.col(ROTATED_ITEM).is_null())
    made, left_alone = list[dict[str, Any]](), Counter[str]()
    described = zip(others.iter_rows(named=True), items_of(others, task.benchmark), images_of(others), strict=True)
    for row, original, images in described:
        if not (original.options or lists_options(original.prompt)):
            continue
        columns = {name.removeprefix(FIELD): cell or "" for name, cell in row.items() if name.startswith(FIELD)}
        question = Question(original, images, columns)
        if why := why_left_alone(question, promptings):
            left_alone[why] += 1
            continue
        made.append(row | {ROTATED_ITEM: row["id"], ROTATION: 0})
        for shift in range(1, len(original.options)):
            item = (moved := rotate(question, shift)).item
            made.append(
                row
                | {FIELD + name: cell for name, cell in moved.columns.items()}
                | {ROTATED_ITEM: row["id"], ROTATION: shift, "id": f"{row['id']} rotated by {shift}"}
                | {"prompt": item.prompt, "options": [*item.options.values()], "answer": item.answer, "answers": []}
                | {"parts": json.dumps(item.parts) if item.parts else None}
            )
    return pl.concat([given, pl.DataFrame(made, schema=rows.schema)]), dict(left_alone)
