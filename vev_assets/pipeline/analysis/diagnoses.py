"""Say from a checkpoint's variants whether it looks at the image, and whether the options' order sways it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from vev_assets.core.items import Status
from vev_assets.core.names import counted
from vev_assets.pipeline.analysis.scored_rows import ANALYSIS_CODE
from vev_assets.pipeline.analysis.variant_rows import is_usable, variant_rows, variants_table
from vev_assets.pipeline.items.variants import ROTATED_ITEM, ROTATION, ROW
from vev_assets.pipeline.plan import BLIND, ROTATED, SIGHTED, CellKey, Task
from vev_assets.pipeline.predictions.table import LOW_SHARE
from vev_assets.pipeline.results import Evaluation, Results
from vev_assets.pipeline.scores.table import to_rows
from vev_assets.pipeline.scores.variants import LANGUAGE_MODEL, VariantSummary
from vev_assets.pipeline.tables import Table
from vev_assets.report.schema import Diagnosis
from vev_assets.stats.bootstrap import Estimate, estimate
from vev_assets.stats.leakage import gain, leakage
from vev_assets.stats.metrics import ACCURACY, Metric
from vev_assets.stats.rows import Mask, Rows
from vev_assets.store.partitions import Partition

DIAGNOSIS = Table("diagnosis", Diagnosis, ANALYSIS_CODE, has_rows=False)

_MOST = 0.9  # This share of a variant's answers counts as nearly all.
_SWAYED = 0.2  # The order is named as a cause if it surely changes the choice on more than this share of items.
_FEWEST = 10  # items, on which the same answers are no chance
_LITTLE = 0.1  # a gain from seeing
_RIGHT = 0.5  # A blind score below this counts as wrong, where a rule gives partial credit.
_IS_UNREAD = pl.col("status").is_in([Status.UNPARSED, Status.DEFAULTED])
_NAMES = {SIGHTED: "with the image", BLIND: "without the image", ROTATED: "to rotations"}
_NAMES[LANGUAGE_MODEL] = "of the language model"

Figures = Mapping[str, Estimate | None]


def diagnose(results: Results, evaluation: Evaluation) -> Iterator[Diagnosis]:
    """Yield a row for each task whose variants the checkpoint has answered."""
    for task in results.prepared.tasks:
        if version := evaluation.variants.get(task.key):
            key, build = CellKey(task.key, evaluation.checkpoint), _Diagnoser(results, task, evaluation).partition
            yield results.tables.get(DIAGNOSIS, key, version, build).meta


@dataclass(frozen=True)
class _Diagnoser:
    results: Results
    task: Task
    evaluation: Evaluation

    def partition(self) -> Partition[Diagnosis]:
        figures, left_alone = {**self._by_sight(), **self._by_order()}, self.table.meta.left_alone
        ends = {"": "value", "_low": "low", "_high": "high"}
        numbers: dict[str, Any] = {
            name + suffix: getattr(figure, end)
            for name, figure in figures.items()
            if figure
            for suffix, end in ends.items()
        }
        diagnosis = Diagnosis(
            self.task.name,
            self.task.suite_name,
            self.evaluation.checkpoint,
            self.metric.name,
            self.metric.unit,
            n=int(self.common.sum()),
            total=self.results.items(self.task).meta.total,
            n_needing_image=int(self.needs_image.sum()),
            n_rotated=len(self.rotated),
            n_not_rotated=sum(left_alone[ROTATED].values()),
            language_model=self.table.meta.language_model,
            findings=[*self._findings_on_sight(figures), *self._findings_on_order()],
            warnings=list(self._warnings(figures)),
            **numbers,
        )
        return Partition(diagnosis)

    @cached_property
    def table(self) -> Partition[VariantSummary]:
        table = variants_table(self.results, self.task, self.evaluation)
        assert table, "only tasks that have variants are diagnosed"
        return table

    @cached_property
    def metric(self) -> Metric:
        """Return the task's accuracy. Without one, that is its headline if a sample can give it, or the mean score."""
        headline = self.task.metrics[0]
        default = ACCURACY if headline.unit == "points" or headline.applies_to else headline
        return next((metric for metric in self.task.metrics if metric.name == ACCURACY.name), default)

    @cached_property
    def frames(self) -> dict[str, pl.DataFrame]:
        return {str(variant): rows for (variant,), rows in self.table.frame.group_by("variant", maintain_order=True)}

    @cached_property
    def usable(self) -> dict[str, pl.DataFrame]:
        usable = {name: rows for name, rows in self.frames.items() if is_usable(rows)}
        return usable if SIGHTED in usable else {}

    @cached_property
    def items(self) -> Rows:
        return to_rows(self.results.items(self.task).frame)

    @cached_property
    def common(self) -> Mask:
        """Return the sampled items that no usable variant failed on."""
        if not self.usable:
            return np.zeros(len(self.items), np.bool_)
        failed = pl.concat(self.usable.values()).filter(pl.col("value").is_null())
        return self._among(self.usable[SIGHTED]) & ~self._among(failed)

    @cached_property
    def rows(self) -> dict[str, Rows]:
        names = self.usable.keys() - {ROTATED}
        return {name: rows for name in names if (rows := variant_rows(self.results, self.task, self.evaluation, name))}

    @cached_property
    def needs_image(self) -> Mask:
        if BLIND not in self.rows or self.metric.unit != "rate":
            return np.zeros_like(self.common)
        is_wrong = self.rows[BLIND].valued_by(self.metric.reads).value < _RIGHT
        return self.common & is_wrong & self._among(self.usable[SIGHTED].filter("has_image"))

    @cached_property
    def rotated(self) -> pl.DataFrame:
        """Return a row for each rotated item. An unread reply is neither right nor the same choice as another."""
        rows, choice = self.usable.get(ROTATED, self.table.frame.clear()), pl.col("chosen_option")
        rows = rows.with_columns(is_common=pl.Series(self.common[rows[ROW].to_numpy()], dtype=pl.Boolean))
        by_item = rows.group_by(ROTATED_ITEM, maintain_order=True).agg(
            pl.col(ROW).first(),
            pl.col("is_common").all(),
            unrotated_accuracy=pl.col("value").sort_by(ROTATION).first(),
            circular_accuracy=(pl.col("value") >= 1).all(),
            consistency=(choice.n_unique() == 1) & choice.is_not_null().all(),
            is_swayed=choice.drop_nulls().n_unique() > 1,
        )
        return by_item.filter("is_common")

    def _among(self, rows: pl.DataFrame) -> Mask:
        return np.isin(np.arange(len(self.items)), rows[ROW].to_numpy())

    def _by_sight(self) -> Figures:
        rows, metric, common, seed = self.rows, self.metric, self.common, self.results.plan.settings.run.seed
        names = {SIGHTED: "accuracy", BLIND: "blind_accuracy", LANGUAGE_MODEL: "language_model_accuracy"}
        figures = {names[name]: estimate(metric, side, among=common, seed=seed) for name, side in rows.items()}
        if BLIND in rows:
            mean = Metric(metric.name, ACCURACY.statistic, reads=metric.reads)
            figures["gain"] = gain(metric, rows[SIGHTED], rows[BLIND], common, seed)
            figures["accuracy_needing_image"] = estimate(mean, rows[SIGHTED], among=self.needs_image, seed=seed)
            if LANGUAGE_MODEL in rows:
                figures["leakage"] = leakage(metric, rows[BLIND], rows[LANGUAGE_MODEL], common, seed)
        return figures

    def _by_order(self) -> Figures:
        return {name: self._share(name) for name in ("unrotated_accuracy", "circular_accuracy", "consistency")}

    def _share(self, column: str) -> Estimate | None:
        values = self.rotated[column].cast(pl.Float64).to_numpy()
        rows = Rows(values, np.full(len(values), np.nan), self.items.cluster[self.rotated[ROW].to_numpy()])
        return estimate(ACCURACY, rows, seed=self.results.plan.settings.run.seed)

    def _findings_on_sight(self, figures: Figures) -> Iterator[str]:
        if (gained := figures.get("gain")) and (gained.low is None or gained.low <= 0):
            answer = pl.coalesce("extracted", "text")
            sighted, blind = (self.usable[name].select("has_image", answer=answer) for name in (SIGHTED, BLIND))
            is_same = (sighted["answer"] == blind["answer"]).filter(sighted["has_image"]).drop_nulls()
            if len(is_same) >= _FEWEST and is_same.sum() >= _MOST * len(is_same):
                same = f"{is_same.sum():,} of {len(is_same):,} items"
                yield f"The image makes no difference: the answer is the same without it on {same}."
            elif gained.high is not None and gained.high < _LITTLE:
                yield "It gains little or nothing from the image, though its answers change without it."
        leaked = figures.get("leakage")
        if leaked and leaked.low and self._unread(LANGUAGE_MODEL) <= (1 - _MOST) * len(self.frames[LANGUAGE_MODEL]):
            yield "It knows answers without the image that its language model does not, so they may have leaked."

    def _findings_on_order(self) -> Iterator[str]:
        if (swayed := self._share("is_swayed")) and (swayed.low or 0) > _SWAYED:
            rows = self.usable[ROTATED]
            letter = rows["extracted"].drop_nulls().mode().sort()[0]
            chosen, right = ((rows[column] == letter).sum() / len(rows) for column in ("extracted", "answer"))
            yield (
                f"The order of the options changes its choice on {swayed.value:.0%} of the rotated items. "
                f"It answers {letter} in {chosen:.0%} of the rotations, and {letter} is right in {right:.0%}."
            )

    def _unread(self, variant: str) -> int:
        return len(self.frames[variant].filter(_IS_UNREAD))

    def _warnings(self, figures: Figures) -> Iterator[str]:
        for variant, rows in self.frames.items():
            of = f"of {counted(len(rows), 'answer')} {_NAMES[variant]}"
            if unscored := rows["value"].null_count():
                effect = "Their items are left out of every figure" if variant in self.usable else "They give no figure"
                error = next(iter(rows["error"].drop_nulls()), "")
                yield f"{unscored:,} {of} failed or were not graded. {effect}. {error}".strip()
            if unread := self._unread(variant):
                yield f"{unread:,} {of} could not be read, and are scored as unread replies are."
            if (low := len(rows.filter(pl.col("share") < LOW_SHARE))) > (1 - _MOST) * len(rows):
                yield f"In {low:,} {of}, most of the probability was on none of the options."
        if self.table.meta.language_model and BLIND in self.frames and LANGUAGE_MODEL not in self.frames:
            yield f"The language model {self.table.meta.language_model} failed, so there is no leakage."
        for reason in self.table.meta.left_alone[BLIND]:
            yield f"It is not asked blind, since {reason}."
        if BLIND in self.frames and (text_only := len(self.frames[SIGHTED].filter(~pl.col("has_image")))):
            yield f"{counted(text_only, 'sampled item has', 'sampled items have')} no image, and so cannot gain."
        if reasons := self.table.meta.left_alone[ROTATED]:
            why = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
            yield f"{counted(sum(reasons.values()), 'item is', 'items are')} not rotated ({why})."
        if (accuracy := figures.get("accuracy")) and accuracy.note:
            yield f"The sample has {accuracy.note}."
