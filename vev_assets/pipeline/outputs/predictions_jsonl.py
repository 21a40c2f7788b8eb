"""Write predictions.jsonl, which has a line for each item and checkpoint."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from vev_assets.config.home import Home
from vev_assets.core.hashing import digest
from vev_assets.pipeline.analysis.scored_rows import scored_version
from vev_assets.pipeline.items.table import CANDIDATES, pack_columns
from vev_assets.pipeline.outputs.database import OUTPUT_CODE
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictions.table import PREDICTIONS
from vev_assets.pipeline.results import Evaluation, Results
from vev_assets.pipeline.scores.table import MEASURE, SCORES
from vev_assets.pipeline.tables import code_version
from vev_assets.report.files import ITEM_LINES, json_lines
from vev_assets.report.schema import FORMAT
from vev_assets.store.incremental import write_in_pieces


def write_item_lines(home: Home, results: Results) -> None:
    code, pieces = code_version(OUTPUT_CODE), {}
    for evaluation in results.evaluations.values():
        for task in results.tasks_of(evaluation):
            version = digest(code, task.key, scored_version(results, [task], evaluation))
            pieces[version] = partial(_lines, results, task, evaluation)
    write_in_pieces(home.reports / ITEM_LINES, home.cache("outputs"), pieces)


def _lines(results: Results, task: Task, side: Evaluation) -> Iterator[bytes]:
    predicted, scored = (side.cells[task.key].frame(results.tables, table) for table in (PREDICTIONS, SCORES))
    logits, flagged = predicted["logits"], results.findings.flagged(results.trained_on(side), task)
    weights = (logits - logits.list.max()).list.eval(pl.element().exp())
    candidates = CANDIDATES
    if (classes := task.benchmark.classes) and logits.count():  # A large set's logits stay in the prediction cache.
        candidates = pl.lit(list(classes.options))
    asked = results.items(task).frame.select(
        format=pl.lit(FORMAT),
        benchmark=pl.lit(task.name),
        suite=pl.lit(task.suite_name, pl.String),
        checkpoint=pl.lit(side.checkpoint),
        id="id",
        kind="kind",
        answer="answer",
        candidates=candidates,
        probabilities=weights / weights.list.sum(),
        flagged=pl.lit(None, pl.Boolean) if flagged is None else flagged,
    )
    rows = asked.hstack(predicted.drop("id")).hstack(pack_columns(scored, MEASURE, "measures").drop("id"))
    return map(json_lines, rows.filter(results.asked(task, side)).iter_slices())
