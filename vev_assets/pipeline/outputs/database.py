"""Gather the partitions into the tables of vev.duckdb."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from filelock import FileLock

from vev_assets.core.files import signature
from vev_assets.core.items import Status
from vev_assets.pipeline.analysis.scored_rows import ANALYSIS_CODE
from vev_assets.pipeline.contamination.flags import FLAG_SCHEMA, FLAGS
from vev_assets.pipeline.contamination.training_index import INDEX_SCHEMA, SKIPPED_FILES, SKIPPED_SCHEMA, TRAINING_INDEX
from vev_assets.pipeline.context import RunContext
from vev_assets.pipeline.items.step import ITEMS
from vev_assets.pipeline.items.table import FIELD, ITEM_SCHEMA, LOOK, SAMPLE, TAG, pack_columns
from vev_assets.pipeline.plan import CellKey
from vev_assets.pipeline.predictions.router_statistics import ROUTING, ROUTING_SCHEMA
from vev_assets.pipeline.predictions.table import CELL_SCHEMA, PREDICTIONS
from vev_assets.pipeline.results import Results
from vev_assets.pipeline.scores.answers import DEBIASED
from vev_assets.pipeline.scores.table import CALIBRATION_SCHEMA, MEASURE, SCORE_SCHEMA, SCORES
from vev_assets.pipeline.scores.variants import VARIANT_SCHEMA, VARIANTS
from vev_assets.pipeline.tables import Key, Table, code_version, key_columns
from vev_assets.report.schema import REPORT_SCHEMAS
from vev_assets.store import database
from vev_assets.store.database import DatabaseTable

OUTPUT_CODE = (*ANALYSIS_CODE, "pipeline/outputs")
REPORT_TABLES = [Table(name, str, OUTPUT_CODE) for name in REPORT_SCHEMAS]


def publish(context: RunContext, results: Results | None = None) -> None:
    """Copy each partition as it was last built. With the results of a whole run, leave out those that failed."""
    plan, cache, code = context.plan, context.tables, code_version(OUTPUT_CODE)
    tasks = [task.key for task in (results.prepared if results else plan).tasks]
    corpora = [(name,) for name in (results.findings if results else plan).corpora]
    cells = [CellKey(task, name) for name in plan.checkpoints for task in tasks]
    varied = cells
    if results:
        varied = [cell for cell in cells if cell.task in results.evaluations[cell.checkpoint].variants]
        cells = [cell for cell in cells if cell.task in results.evaluations[cell.checkpoint].cells]

    def copied(
        table: Table[Any], keys: Sequence[Key], columns: Sequence[str], schema: Mapping[str, pl.DataType]
    ) -> DatabaseTable:
        def read(key: Key) -> pl.DataFrame | None:
            if not (partition := cache.last(table, key)):
                return None
            frame = partition.frame
            frame = frame[[name for name in frame.columns if name not in (SAMPLE, LOOK) and not name.startswith(FIELD)]]
            if table is SCORES:  # What a quick run has not asked is left out, as what a `limit` excludes is.
                frame = frame.remove(status=Status.DEFERRED)
            elif table is PREDICTIONS and partition.meta.look is not None:
                frame = frame.filter(pl.any_horizontal(pl.exclude("id").is_not_null()))
            # Benchmarks have different tags and measures, so in a shared table each kind is one column of JSON.
            frame = pack_columns(pack_columns(frame, TAG, "tags"), MEASURE, "measures")
            packed = [name for name in ("tags", "measures") if name in frame.columns]
            return frame.with_columns(pl.col(packed).struct.json_encode()) if packed else frame

        versions = {key_columns(key): f"{code[:8]} {signature(cache.path(table, key))}" for key in keys}
        return DatabaseTable(columns, schema, versions, read)

    by_task, by_cell = ("benchmark", "suite"), ("benchmark", "suite", "checkpoint")
    further = dict.fromkeys((DEBIASED, "measures"), pl.String())
    tables = {
        "items": copied(ITEMS, tasks, by_task, {**ITEM_SCHEMA, "tags": pl.String()}),
        "training_index": copied(TRAINING_INDEX, corpora, ["corpus"], INDEX_SCHEMA),
        "skipped_files": copied(SKIPPED_FILES, corpora, ["corpus"], SKIPPED_SCHEMA),
        "contamination_flags": copied(FLAGS, tasks, by_task, FLAG_SCHEMA),
        "predictions": copied(PREDICTIONS, cells, by_cell, CELL_SCHEMA),
        "scores": copied(SCORES, cells, by_cell, {**SCORE_SCHEMA, **CALIBRATION_SCHEMA, **further}),
        "router_statistics": copied(ROUTING, cells, by_cell, ROUTING_SCHEMA),
        "variants": copied(VARIANTS, varied, by_cell, {**VARIANT_SCHEMA, "measures": pl.String()}),
        **{table.name: copied(table, [()], (), REPORT_SCHEMAS[table.name]) for table in REPORT_TABLES},
    }
    with FileLock(context.home.cache("turns") / "database"):  # With workers, several assets may end at once.
        database.publish(context.home.database, context.home.cache("outputs"), tables, context.log)
