"""Tabulate and summarise one checkpoint's scores on one task, and convert them for the statistics."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from vev_assets.core.items import YES, Form, Score, Status
from vev_assets.pipeline.items.table import TAG
from vev_assets.pipeline.predictions.table import PREDICTIONS
from vev_assets.pipeline.scores.answers import AnswerSummary
from vev_assets.pipeline.scores.formats import FormatSummary
from vev_assets.pipeline.tables import Table
from vev_assets.scoring.grading import prefix_measures
from vev_assets.stats.probabilities import MEASURES
from vev_assets.stats.readings import OFFICIAL, READ, UNREAD
from vev_assets.stats.reply_formats import advice
from vev_assets.stats.rows import Labels, Rows

MEASURE = "measure:"  # the prefix of a further score's column
SCORE_SCHEMA = {
    "id": pl.String(),
    "value": pl.Float64(),
    "status": pl.String(),
    "extracted": pl.String(),
    "confidence": pl.Float64(),
    "form": pl.String(),
    "official_value": pl.Float64(),
    "official_status": pl.String(),
    "official_extracted": pl.String(),
}
CALIBRATION_SCHEMA = pl.Schema(dict.fromkeys(MEASURES, pl.Float64()))


@dataclass(frozen=True)
class ScoreSummary(FormatSummary):
    unparsed: int
    defaulted: int
    withheld: int
    by_logits: int
    judge: str | None
    extractor: str | None
    coordinates: str | None
    split_thinking: bool
    scorer_remarks: list[str]
    budget_advice: str  # how to allow longer replies
    may_add_judge: bool
    answers: list[AnswerSummary]

    @property
    def forms(self) -> dict[str, int]:
        """Return the count of each form. An answer by logits counts as given in the form asked for."""
        return dict(Counter(self.formats or {}) + Counter({Form.AS_ASKED.value: self.by_logits}))

    @property
    def advice(self) -> str:
        """Return what to do about the replies whose answer cannot be read."""
        return advice(self.unread_cause or "", budget=self.budget_advice, may_add_judge=self.may_add_judge)


SCORES = Table("scores", ScoreSummary, (*PREDICTIONS.code, "pipeline/scores"), "scores")


def tabulate_scores(ids: Iterable[str], scored: Sequence[Score]) -> pl.DataFrame:
    rows = [
        (id_, *_columns(score), score.confidence, score.form and score.form.value, *_columns(score.official))
        for id_, score in zip(ids, scored, strict=True)
    ]
    measured = [
        {**score.measures, **prefix_measures(OFFICIAL, score.official)} if score.official else score.measures
        for score in scored
    ]
    names = dict.fromkeys(name for measures in measured for name in measures)
    extra = [pl.Series(MEASURE + name, [measures.get(name) for measures in measured], pl.Float64) for name in names]
    return pl.DataFrame(rows, schema=SCORE_SCHEMA, orient="row").hstack(extra)


def _columns(score: Score | None) -> tuple[float | None, str | None, str | None]:
    return (score.value, score.status.value, score.extracted) if score else (None, None, None)


def to_rows(table: pl.DataFrame, scored: pl.DataFrame | None = None) -> Rows:
    """Convert an item table and any scores to the arrays that the statistics take."""
    tags = {name.removeprefix(TAG): as_labels(table[name]) for name in table.columns if name.startswith(TAG)}
    rows = Rows(np.full(len(table), np.nan), np.full(len(table), np.nan), as_labels(table["cluster"]), tags)
    return rows if scored is None else with_scores(rows, scored)


def with_scores(rows: Rows, scored: pl.DataFrame) -> Rows:
    named = (name for name in scored.columns if name in MEASURES or name.startswith(MEASURE))
    measures = {name.removeprefix(MEASURE): scored[name].to_numpy() for name in named}
    derived = _derived_measures("", pl.col("value"), pl.col("status"), pl.col("extracted"))
    if scored["official_status"].count():  # An answer by logits is the same in every reading.
        is_written = pl.col("official_status").is_not_null()
        official = [
            pl.when(is_written).then(OFFICIAL + name).otherwise(name) for name in ("value", "status", "extracted")
        ]
        derived |= {f"{OFFICIAL}value": official[0], **_derived_measures(OFFICIAL, *official)}
        derived[UNREAD] = pl.col("form").is_in([form.value for form in Form if form.is_unread])
        if f"{MEASURE}{READ}value" in scored.columns:
            derived[f"{READ}value"] = pl.when(is_written).then(pl.col(f"{MEASURE}{READ}value")).otherwise("value")
    derived[Status.DEFERRED] = pl.col("status") == Status.DEFERRED
    measures |= {column.name: column.to_numpy() for column in scored.select(**derived).cast(pl.Float64)}
    return Rows(scored["value"].to_numpy(), scored["confidence"].to_numpy(), rows.cluster, rows.tags, measures)


def _derived_measures(prefix: str, value: pl.Expr, status: pl.Expr, extracted: pl.Expr) -> dict[str, pl.Expr]:
    measures = {
        prefix + wanted: pl.when(value.is_not_null() | (status == wanted)).then(status == wanted)
        for wanted in (Status.UNPARSED, Status.WITHHELD)
    }
    return measures | {f"{prefix}said_yes": pl.when(value.is_not_null()).then(extracted.eq_missing(YES))}


def as_labels(column: pl.Series) -> Labels:
    return np.array(column.fill_null("").to_list(), dtype=np.str_)
