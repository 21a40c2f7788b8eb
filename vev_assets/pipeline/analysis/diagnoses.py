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
from vev_assets.pipeline.analysis.variant_rows import (
    are_mostly_read,
    are_read,
    have_images,
    is_usable,
    variant_rows,
    variants_table,
)
from vev_assets.pipeline.items.variants import ROTATED_ITEM, ROTATION, ROW
from vev_assets.pipeline.plan import BLIND, ROTATED, SIGHTED, CellKey, Task
from vev_assets.pipeline.predictions.table import LOW_SHARE
from vev_assets.pipeline.results import Evaluation, Results
from vev_assets.pipeline.scores.table import to_rows
from vev_assets.pipeline.scores.variants import LANGUAGE_MODEL, VariantSummary
from vev_assets.pipeline.tables import Table
from vev_assets.report.diagnostics import Diagnosis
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
    def pictured(self) -> Mask:
        return self.common & have_images(self.results, self.task)

    def _can_compare(self, first: str, second: str) -> bool:
        rows = self.rows
        return first in rows and second in rows and are_mostly_read(rows[first], rows[second], self.pictured)

    @cached_property
    def needs_image(self) -> Mask:
        if not self._can_compare(SIGHTED, BLIND) or self.metric.unit != "rate":
            return np.zeros_like(self.common)
        is_wrong = self.rows[BLIND].valued_by(self.metric.reads).value < _RIGHT
        return self.pictured & is_wrong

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
        if self._can_compare(SIGHTED, BLIND):
            mean = Metric(metric.name, ACCURACY.statistic, reads=metric.reads)
            figures["gain"] = gain(metric, rows[SIGHTED], rows[BLIND], common, seed)
            figures["accuracy_needing_image"] = estimate(mean, rows[SIGHTED], among=self.needs_image, seed=seed)
        if self._can_compare(BLIND, LANGUAGE_MODEL):
            pair = rows[BLIND], rows[LANGUAGE_MODEL]
            figures["leakage"] = leakage(metric, *pair, common & are_read(*pair), seed)
        return figures

    def _by_order(self) -> Figures:
        return {name: self._share(name) for name in ("unrotated_accuracy", "circular_accuracy", "consistency")}

    def _share(self, column: str) -> Estimate | None:
        values = self.rotated[column].cast(pl.Float64).to_numpy()
        rows = Rows(values, np.full(len(values), np.nan), self.items.cluster[self.rotated[ROW].to_numpy()])
        return estimate(ACCURACY, rows, seed=self.results.plan.settings.run.seed)

    def _findings_on_sight(self, figures: Figures) -> Iterator[str]:
        if figures.get("gain"):
            yield from self._findings_on_gain()
        if (leaked := figures.get("leakage")) and leaked.low:
            yield "It knows answers without the image that its language model does not, so they may have leaked."

    def _findings_on_gain(self) -> Iterator[str]:
        """Go by the items that have an image, and that got a readable answer both with it and without."""
        pair, seed = (self.rows[SIGHTED], self.rows[BLIND]), self.results.plan.settings.run.seed
        among = self.pictured & are_read(*pair)
        gained, unseeing = gain(self.metric, *pair, among, seed), estimate(self.metric, pair[1], among=among, seed=seed)
        if not (gained and unseeing) or among.sum() < _FEWEST or (gained.low or 0) > 0:
            return
        answer, is_kept = pl.coalesce("extracted", "text"), pl.col(ROW).is_in(np.flatnonzero(among).tolist())
        sighted, blind = (self.usable[name].filter(is_kept).select(answer).to_series() for name in (SIGHTED, BLIND))
        same = (sighted == blind).sum()
        is_same, is_little = same >= _MOST * len(sighted), gained.high is not None and gained.high < _LITTLE
        if (is_same or is_little) and gained.value >= (1 - unseeing.value) / 2 > 0:
            yield f"It scores {unseeing.value:.0%} without the image, so these items hardly test whether it looks."
        elif is_same:
            share = f"{same:,} of {len(sighted):,} items"
            yield f"The image makes no difference: the answer is the same without it on {share}."
        elif is_little:
            yield "It gains little or nothing from the image, though its answers change without it."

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
        for name, pair in {"gain from seeing": (SIGHTED, BLIND), "leakage": (BLIND, LANGUAGE_MODEL)}.items():
            if self.rows.keys() >= {*pair} and self.pictured.any() and not self._can_compare(*pair):
                yield f"Too few answers could be read to measure the {name}."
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
