"""Give the statistics a checkpoint's scores on a task's variants, row for row with the task's ordinary items."""

import numpy as np
import polars as pl

from vev_assets.pipeline.items.variants import ROW
from vev_assets.pipeline.plan import BLIND, CellKey, Task
from vev_assets.pipeline.results import Evaluation, Results
from vev_assets.pipeline.scores.table import to_rows
from vev_assets.pipeline.scores.variants import VARIANTS, VariantSummary
from vev_assets.stats.readings import UNREAD
from vev_assets.stats.rows import Mask, Rows
from vev_assets.store.partitions import Partition

_LEAST_SCORED = 0.9


def is_usable(variant: pl.DataFrame) -> bool:
    """Tell whether a variant's rows are scored nearly in full. What is left of another is no fair sample."""
    return 0 < _LEAST_SCORED * len(variant) <= variant["value"].count()


def are_read(first: Rows, second: Rows) -> Mask:
    return np.asarray((first.measure(UNREAD) != 1) & (second.measure(UNREAD) != 1))


def are_mostly_read(first: Rows, second: Rows, among: Mask) -> bool:
    """Tell whether both answer most of these items. A refusal to answer says nothing of what a model knows."""
    return bool(2 * (among & are_read(first, second)).sum() > among.sum())


def have_images(results: Results, task: Task) -> Mask:
    return np.asarray(results.items(task).frame["images"].list.len().to_numpy() > 0)


def variants_table(results: Results, task: Task, evaluation: Evaluation) -> Partition[VariantSummary] | None:
    version = evaluation.variants.get(task.key)
    return results.tables.at_version(VARIANTS, CellKey(task.key, evaluation.checkpoint), version) if version else None


def variant_rows(results: Results, task: Task, evaluation: Evaluation, variant: str = BLIND) -> Rows | None:
    """Return the blind, sighted or language model's scores, which are NaN outside the sample.

    None means that the variant was not run, or that too much of it failed. The scores change only when
    `evaluation.variants[task.key]` does.
    """
    table, items = variants_table(results, task, evaluation), results.items(task).frame
    if not table or not is_usable(scored := table.frame.filter(variant=variant)):
        return None
    places = items.select(pl.int_range(pl.len(), dtype=pl.UInt32).alias(ROW))
    return to_rows(items, places.join(scored, ROW, "left", maintain_order="left"))
