"""Find how far into a task's growing samples a checkpoint's predictions reach."""

from collections.abc import Mapping

import polars as pl

from vev_assets.core.items import Kind
from vev_assets.pipeline.items.table import LOOK, up_to
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictions.history import STOPPED_AT
from vev_assets.pipeline.predictions.predictor import Predictor
from vev_assets.prompts.cues import Cue
from vev_assets.stats.verdict import LEAST_COVERAGE


def last_look(
    predictor: Predictor, task: Task, table: pl.DataFrame, cues: Mapping[Kind, Cue], wanted: int | None
) -> int | None:
    """Return the wanted look, or a later one whose answers are stored already. None stands for the whole task.

    A checkpoint that cannot be run again stays where it stopped.
    """

    def count_missing(rows: pl.DataFrame) -> int:
        requests = predictor.backend.requests(task, rows.remove("over_budget"), cues)
        return predictor.cache.count_missing([request.key for request in requests])

    checkpoint, look = predictor.checkpoint, wanted
    if checkpoint.results_only and checkpoint.record:
        look = checkpoint.record.protocols.get(task.label, {}).get(STOPPED_AT)
    if look is None or not predictor.backend.capabilities.answers_requests:
        return None
    while len(next_rows := table.filter(pl.col(LOOK) == look + 1)):
        if count_missing(next_rows) > (1 - LEAST_COVERAGE) * len(up_to(table, look + 1)):  # A few may have failed.
            return look
        look += 1
    return None
