"""Gather the scores of one checkpoint's variants of one task into a table."""

from dataclasses import dataclass

import polars as pl

from vev_assets.pipeline.items.variants import ROTATED_ITEM, ROTATION, ROW
from vev_assets.pipeline.plan import ROTATED, SIGHTED
from vev_assets.pipeline.scores.answers import DEBIASED, AnswerSummary
from vev_assets.pipeline.scores.table import CALIBRATION_SCHEMA, SCORE_SCHEMA, SCORES
from vev_assets.pipeline.tables import Table

LANGUAGE_MODEL = "language model"  # Its rows are the blind variant, as the checkpoint's language model answers it.
VARIANT_SCHEMA = {
    "variant": pl.String(),
    ROW: pl.UInt32(),
    ROTATED_ITEM: pl.String(),
    ROTATION: pl.Int64(),
    "answer": pl.String(),
    "chosen_option": pl.String(),
    "has_image": pl.Boolean(),
    "text": pl.String(),
    "share": pl.Float64(),
    "error": pl.String(),
    **SCORE_SCHEMA,
    **CALIBRATION_SCHEMA,
}


@dataclass(frozen=True)
class VariantSummary:
    size: int  # of the sample, as it was asked for
    left_alone: dict[str, dict[str, int]]  # the sampled items that a variant does not ask, by variant and reason
    language_model: str | None
    judge: str | None  # that graded the replies
    answers: list[AnswerSummary]  # on the sample, with the image


VARIANTS = Table("variants", VariantSummary, (*SCORES.code, "pipeline/contamination", "pipeline/runner"), "variants")


def tabulate_variant(variant: str, items: pl.DataFrame, predicted: pl.DataFrame, scored: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each of the variant's items. The chosen option is given by its text, which rotation keeps."""
    chosen = [
        dict(zip(labels or (), options or (), strict=True)).get(label)
        for (labels, options), label in zip(items.select("labels", "options").rows(), scored["extracted"], strict=True)
    ]
    described = items.select(
        *(name for name in (ROW, ROTATED_ITEM, ROTATION, "answer") if name in items.columns),
        variant=pl.lit(variant),
        chosen_option=pl.Series(chosen, dtype=pl.String),
        has_image=(pl.col("images").list.len() > 0) & pl.lit(variant in (SIGHTED, ROTATED)),
    )
    return described.hstack(predicted.select("text", "share", "error")).hstack(scored.drop(DEBIASED))
