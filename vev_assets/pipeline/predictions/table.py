"""Tabulate and summarise one checkpoint's predictions on one task."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from vev_assets.core.items import Kind, Reply
from vev_assets.pipeline.tables import Table
from vev_assets.prompts.cues import Cue
from vev_assets.store.partitions import Partition
from vev_assets.store.predictions import PREDICTION_SCHEMA

LOW_SHARE = 0.5
CELL_SCHEMA = {
    "id": pl.String(),
    "cue": pl.String(),
    **PREDICTION_SCHEMA,
    "recorded_grade": pl.Float64(),
    "recorded": pl.String(),
    "unasked": pl.Boolean(),
    "error": pl.String(),
}
HAS_REPLY = pl.any_horizontal(pl.col("text", "recorded_grade", "recorded").is_not_null())


@dataclass(frozen=True)
class Provenance:
    """The provenance says which model a checkpoint is. The history stores these fields."""

    model: str
    kind: str  # of its backend
    fingerprint: str
    revision: str | None = None
    base: str | None = None
    base_revision: str | None = None
    processor: str | None = None  # the model that it borrows processor files from
    factory: str | None = None
    url: str | None = None
    dtype: str | None = None
    engine: str | None = None  # unless it is the built-in one
    experts: int | None = None
    classifies: list[str] | None = None  # the benchmarks whose classes a classifier has labels for
    training_seconds: float | None = None
    step: int | None = None
    family: str | None = None
    grid: dict[str, int] | None = None  # how its processor resizes images


@dataclass(frozen=True)
class Conditions:
    """The conditions say who answered a task, and how it was asked."""

    provenance: Provenance
    cues: dict[Kind, Cue]
    max_side: int | None
    prompt: str | None  # It is unknown for some recorded replies.
    prompting: dict[str, Any]  # the settings by which it differs from the standard
    look: int | None  # the last sample that was asked, if a quick run stopped before the end


@dataclass(frozen=True)
class PredictionSummary(Conditions):
    rows: int  # up to `look`
    failed: int
    unasked: int
    truncated: int
    with_thoughts: int
    mean_share: float | None
    low_share: int
    mean_image_tokens: float | None
    max_image_tokens: int | None
    seconds: float | None
    devices: list[str]
    features_reused: float | None
    fallback_rows: int
    fallback: str | None
    answered_by: str
    recorded_judge: str | None = None
    remarks: list[str] | None = None  # on recorded replies, which alone have these two fields in the report

    def to_json(self) -> dict[str, Any]:
        fields = vars(self.provenance) | vars(self) | {"cues": {kind: vars(cue) for kind, cue in self.cues.items()}}
        omitted = ["provenance", *(["recorded_judge", "remarks"] if self.remarks is None else [])]
        return {name: value for name, value in fields.items() if name not in omitted}


PREDICTIONS = Table("predictions", PredictionSummary, ("pipeline/items", "pipeline/predictions"), "predictions")
Predictions = Partition[PredictionSummary]


def row_for_row(table: pl.DataFrame, some: pl.DataFrame) -> pl.DataFrame:
    """Return a row of results for each of the table's items, which is empty where there are none."""
    return some if len(some) == len(table) else table.select("id").join(some, "id", "left", maintain_order="left")


def reply_columns(reply: Reply) -> dict[str, Any]:
    recorded = json.dumps(reply.recorded, default=str) if reply.recorded else None
    return {"text": reply.text, "recorded_grade": reply.grade, "recorded": recorded, "truncated": reply.truncated}


def replies_of(cell: pl.DataFrame) -> Iterator[Reply]:
    for text, grade, recorded, truncated in cell.select("text", "recorded_grade", "recorded", "truncated").iter_rows():
        yield Reply(text, () if grade is None else (grade,), json.loads(recorded) if recorded else {}, truncated)


def summarise(cell: pl.DataFrame, conditions: Conditions) -> PredictionSummary:
    counts = cell.select(
        rows=pl.len(),
        failed=pl.col("error").count(),
        unasked=pl.col("unasked").sum(),
        truncated=pl.col("truncated").sum(),
        with_thoughts=pl.col("text").str.contains(r"(?i)[<\[◁|]/?(?:think|thought|reasoning)").sum(),
        mean_share=pl.col("share").mean(),
        low_share=(pl.col("share") < LOW_SHARE).sum(),
        mean_image_tokens=pl.col("image_tokens").mean(),
        max_image_tokens=pl.col("image_tokens").max(),
        seconds=pl.col("seconds").filter(pl.col("request_key").is_first_distinct()).sum(),
        devices=pl.col("device").drop_nulls().unique().sort().implode(),
        features_reused=pl.col("features_reused").mean(),
        fallback_rows=pl.col("fallback").count(),
        fallback=pl.col("fallback").drop_nulls().first(),
    ).row(0, named=True)
    written = cell["text"].count()
    ways = {"logits": counts["rows"] - counts["failed"] - counts["unasked"] - written, "generation": written}
    answered_by = " and ".join(way for way, count in ways.items() if count)
    return PredictionSummary(**vars(conditions), **counts, answered_by=answered_by)
