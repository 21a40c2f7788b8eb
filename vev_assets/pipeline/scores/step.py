"""The `scores` step grades each prediction against its gold answer."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from vev_assets.benchmarks.base import JUDGED
from vev_assets.core.errors import Failure
from vev_assets.core.items import UNSCORED, Score, Status
from vev_assets.pipeline.context import RunContext
from vev_assets.pipeline.items.sampling import source_ids
from vev_assets.pipeline.items.step import items
from vev_assets.pipeline.items.table import describe_text_only, items_of, up_to
from vev_assets.pipeline.plan import CellKey, Task
from vev_assets.pipeline.predictions.backends import backend_class
from vev_assets.pipeline.predictions.prompting import as_asked
from vev_assets.pipeline.predictions.requests import closed_kinds, rows_at_once
from vev_assets.pipeline.predictions.table import HAS_REPLY, Predictions, Provenance, replies_of, row_for_row
from vev_assets.pipeline.scores.answers import Key, summarise_answers, with_debiased
from vev_assets.pipeline.scores.formats import summarise_formats
from vev_assets.pipeline.scores.table import CALIBRATION_SCHEMA, SCORES, ScoreSummary, as_labels, tabulate_scores
from vev_assets.pipeline.scores.text import TextScores, parse_options, score_text, scoring_version
from vev_assets.scoring.logits import score_logits
from vev_assets.stats.probabilities import MEASURES, Logits, held_out_temperatures, measures
from vev_assets.stats.reply_formats import RECORDED_BUDGET
from vev_assets.store.partitions import Partition
from vev_assets.store.predictions import PredictionCache


def scores(context: RunContext, task: Task, checkpoint: str, predicted: Predictions) -> Partition[ScoreSummary]:
    options = parse_options(task, context.checkpoint(checkpoint).settings, predicted.meta.provenance)

    def build() -> Partition[ScoreSummary]:
        table = up_to(whole := items(context, task).frame, predicted.meta.look)
        answers = row_for_row(table, predicted.frame)
        written = answers.select(HAS_REPLY).to_series()
        named = table.with_columns(id=source_ids(table))  # A scorer may look an item up by its id.
        asked, replies = items_of(named.filter(written), task.benchmark), replies_of(answers.filter(written))
        pairs = list(zip(asked, replies, strict=True))
        text = score_text(context, task, pairs, options, predicted.meta.recorded_judge)
        slices = partial(_read_slices, context, task, answers, predicted.meta.provenance)
        key = Key.of(table, task.benchmark.classes)
        frame = with_debiased(key, table, _add_logit_scores(task, table, slices, text), answers["logits"])
        statuses = Counter(frame["status"])
        summary = ScoreSummary(
            **vars(summarise_formats(pairs, text.scores)),
            unparsed=statuses[Status.UNPARSED],
            defaulted=statuses[Status.DEFAULTED],
            withheld=statuses[Status.WITHHELD],
            by_logits=frame["confidence"].count(),
            judge=text.judge,
            extractor=text.extractor,
            coordinates=options.coordinates.convention if options.coordinates else None,
            split_thinking=options.split_thinking,
            scorer_remarks=[*text.remarks, *describe_text_only(table)],
            budget_advice=_budget_advice(as_asked(context, task, checkpoint), table, predicted.meta.provenance),
            may_add_judge=task.benchmark.grades_answers and not task.judge,
            answers=list(summarise_answers(key, table, frame, task.benchmark.classes)),
        )
        subject = f"the {'judge' if task.judge else 'scorer'} of {checkpoint} on {task.label}"
        failures = [Failure(subject, fault) for fault in text.faults]
        frame = row_for_row(whole, frame).with_columns(pl.col("status").fill_null(Status.DEFERRED.value))
        return Partition(summary, frame, failures, is_provisional=bool(failures))

    inputs = [predicted.version, scoring_version(context, task, options)]
    return context.tables.get(SCORES, CellKey(task.key, checkpoint), inputs, build)


def _budget_advice(task: Task, table: pl.DataFrame, provenance: Provenance) -> str:
    if not backend_class(provenance).capabilities.answers_requests:
        return RECORDED_BUDGET
    advice = f"raise `max_new_tokens`, which is {task.max_new_tokens:,}"
    return f'set answer_by = "generation", and {advice}' if closed_kinds(task, table) else advice


def _read_slices(context: RunContext, task: Task, cell: pl.DataFrame, provenance: Provenance) -> Iterator[pl.DataFrame]:
    size = rows_at_once(task, len(cell))
    if size == len(cell):
        yield cell
        return
    cache = PredictionCache(context.home.predictions, provenance.fingerprint)
    for rows in cell.iter_slices(size):
        stored = cache.rows(rows["request_key"].to_list()).select("request_key", "logits")
        yield rows.drop("logits").join(stored, "request_key", "left", maintain_order="left")


def _add_logit_scores(
    task: Task, table: pl.DataFrame, slices: Callable[[], Iterator[pl.DataFrame]], text_scores: TextScores
) -> pl.DataFrame:
    """Tabulate all scores. One pass scores the logits and keeps some to fit temperatures on, which a second applies."""
    remaining, stride = items_of(table, task.benchmark), math.ceil(len(table) / rows_at_once(task, len(table)))
    scored, gold, kept, written = list[Score](), list[int](), list[pl.Series](), iter(text_scores.scores)
    for part in slices():
        kept.append(part["logits"].drop_nulls().gather_every(stride, -len(gold) % stride))
        rows = part.select("logits", "unasked", has_reply=HAS_REPLY).iter_rows()
        for (logits, unasked, has_reply), item in zip(rows, remaining, strict=False):
            if logits is not None:
                score = score_logits(item, logits)  # A judge has nothing to read here.
                scored.append(replace(score, measures={JUDGED: score.value or 0.0}) if text_scores.judge else score)
                gold.append(item.candidates.index(item.answer) if item.answer in item.candidates else -1)
            else:
                scored.append(next(written) if has_reply else Score(0.0, Status.UNASKED) if unasked else UNSCORED)
    frame, columns = tabulate_scores(table["id"], scored), {name: np.full(len(table), np.nan) for name in MEASURES}
    if gold:
        places, offset = np.flatnonzero(frame["confidence"].is_not_null()), 0
        clusters = as_labels(table["cluster"])[places]
        temperature = held_out_temperatures(_flatten(pl.concat(kept), gold[::stride]), clusters, stride)
        for present in filter(len, (part["logits"].drop_nulls() for part in slices())):
            span = slice(offset, offset := offset + len(present))
            for name, numbers in measures(_flatten(present, gold[span]), temperature[span]).items():
                columns[name][places[span]] = numbers
    return frame.hstack(pl.DataFrame(columns, schema=CALIBRATION_SCHEMA, nan_to_null=True))


def _flatten(logits: pl.Series, gold: Sequence[int]) -> Logits:
    return Logits(logits.explode().to_numpy(), logits.list.len().to_numpy().astype(np.intp), np.array(gold))
