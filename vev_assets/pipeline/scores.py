"""The `scores` step: each prediction against its gold answer."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from vev_assets.core.items import UNSCORED, Score, Status
from vev_assets.pipeline.item_table import TAG, items_of
from vev_assets.pipeline.items import items
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.workspace import Workspace
from vev_assets.scoring.logits import score_logits
from vev_assets.stats.probabilities import MEASURES, Logits, measures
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
CALIBRATION_SCHEMA = pl.Schema(dict.fromkeys(MEASURES, pl.Float64()))


def scores(workspace: Workspace, task: Task, checkpoint: str, predicted: Part) -> Part:
    def build() -> Part:
        table, scored, gold = items(workspace, task).frame, [], []
        for item, (logits, text) in zip(items_of(table), predicted.frame.select("logits", "text").rows(), strict=True):
            if logits is not None:
                scored.append(score_logits(item, logits))
                gold.append(item.candidates.index(item.answer) if item.answer in item.candidates else -1)
            else:
                scored.append(UNSCORED if text is None else task.benchmark.score_reply(item, text))
        frame = tabulate_scores(table["id"], scored).hstack(_calibration(table, predicted.frame["logits"], gold))
        counts = {status.value: int((frame["status"] == status).sum()) for status in Status}
        return Part(frame, {"rows": len(frame), **counts, "accuracy": frame["value"].mean()})

    return workspace.derive_anew("scores", [*task.key, checkpoint], predicted.version, build)


def _calibration(table: pl.DataFrame, logits: pl.Series, gold: Sequence[int]) -> pl.DataFrame:
    columns, has_logits = {name: np.full(len(table), np.nan) for name in MEASURES}, logits.is_not_null().to_numpy()
    if gold:
        present = logits.drop_nulls()
        flat = Logits(present.explode().to_numpy(), present.list.len().to_numpy().astype(np.intp), np.array(gold))
        for name, numbers in measures(flat, _labels(table["cluster"])[has_logits]).items():
            columns[name][has_logits] = numbers
    return pl.DataFrame(columns, schema=CALIBRATION_SCHEMA, nan_to_null=True)


def tabulate_scores(ids: Iterable[str], scored: Iterable[Score]) -> pl.DataFrame:
    rows = [(id_, s.value, s.status.value, s.extracted, s.confidence) for id_, s in zip(ids, scored, strict=True)]
    return pl.DataFrame(rows, schema=SCORE_SCHEMA, orient="row")


def to_rows(table: pl.DataFrame, scored: pl.DataFrame) -> Rows:
    """An item table and its scores, as the statistics take them."""
    tags = {name.removeprefix(TAG): _labels(table[name]) for name in table.columns if name.startswith(TAG)}
    more = {name: scored[name].to_numpy() for name in MEASURES if name in scored.columns}
    return Rows(scored["value"].to_numpy(), scored["confidence"].to_numpy(), _labels(table["cluster"]), tags, more)


def _labels(column: pl.Series) -> Labels:
    return np.array(column.fill_null("").to_list(), dtype=np.str_)
