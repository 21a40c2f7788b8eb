"""The `scores` step: each prediction against its gold answer."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from vev_assets.core.items import UNSCORED, Score, Status
from vev_assets.pipeline.item_table import TAG, items_of
from vev_assets.pipeline.items import items
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.workspace import Workspace
from vev_assets.scoring.logits import score_logits
from vev_assets.stats.rows import Labels, Rows
from vev_assets.store.parts import Part

SCORE_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "value": pl.Float64(),
        "status": pl.String(),
        "extracted": pl.String(),
        "confidence": pl.Float64(),
    }
)


def scores(workspace: Workspace, task: Task, checkpoint: str, predicted: Part) -> Part:
    def build() -> Part:
        table, scored = items(workspace, task).frame, []
        for item, (logits, text) in zip(items_of(table), predicted.frame.select("logits", "text").rows(), strict=True):
            if logits is not None:
                scored.append(score_logits(item, logits))
            else:
                scored.append(UNSCORED if text is None else task.benchmark.score_reply(item, text))
        frame = tabulate_scores(table["id"], scored)
        counts = {status.value: int((frame["status"] == status).sum()) for status in Status}
        return Part(frame, {"rows": len(frame), **counts, "accuracy": frame["value"].mean()})

    return workspace.derive("scores", [*task.key, checkpoint], predicted.version, build)


def tabulate_scores(ids: Iterable[str], scored: Iterable[Score]) -> pl.DataFrame:
    rows = [(id_, s.value, s.status.value, s.extracted, s.confidence) for id_, s in zip(ids, scored, strict=True)]
    return pl.DataFrame(rows, schema=SCORE_SCHEMA, orient="row")


def to_rows(table: pl.DataFrame, scored: pl.DataFrame) -> Rows:
    """An item table and its scores, as the statistics take them."""

    def labels(column: str) -> Labels:
        return np.array(table[column].fill_null("").to_list(), dtype=np.str_)

    tags = {column.removeprefix(TAG): labels(column) for column in table.columns if column.startswith(TAG)}
    return Rows(scored["value"].to_numpy(), scored["confidence"].to_numpy(), labels("cluster"), tags)
