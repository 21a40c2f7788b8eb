"""Gather the parts into the tables of vev.duckdb."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl
import polars.selectors as cs
from filelock import FileLock

from vev_assets.pipeline.contamination import FLAG_SCHEMA, INDEX_SCHEMA
from vev_assets.pipeline.item_table import ITEM_SCHEMA, TAG
from vev_assets.pipeline.predictions import CELL_SCHEMA
from vev_assets.pipeline.scores import SCORE_SCHEMA
from vev_assets.pipeline.workspace import Workspace
from vev_assets.report.contents import FIGURE_TABLES, figure_frame
from vev_assets.store import database


def publish(workspace: Workspace, is_current: Callable[[Sequence[str]], bool] = lambda key: True) -> None:
    """Each partition in the settings as it was last built, but for the keys that are not current."""
    plan = workspace.plan
    tasks = [task.key for task in plan.tasks]
    cells = [(*task, checkpoint) for task in tasks for checkpoint in plan.checkpoints]

    def gather(
        table: str, keys: Iterable[Sequence[str]], names: Sequence[str], schema: Mapping[str, pl.DataType]
    ) -> pl.DataFrame:
        empty = pl.DataFrame(schema={**dict.fromkeys(names, pl.String()), **schema})
        frames = [
            _pack_tags(part.frame).with_columns(
                **{n: pl.lit(v or None, pl.String) for n, v in zip(names, key, strict=True)}
            )
            for key in filter(is_current, keys)
            if (part := workspace.parts.read(table, key))
        ]
        return pl.concat([empty, *frames], how="diagonal")

    by_task, by_cell = ("benchmark", "suite"), ("benchmark", "suite", "checkpoint")
    workspace.home.root.mkdir(parents=True, exist_ok=True)
    with FileLock(workspace.home.cache("publish.lock")):
        tables = {
            "items": gather("items", tasks, by_task, {**ITEM_SCHEMA, "tags": pl.String()}),
            "training_index": gather("training_index", [[name] for name in plan.corpora], ["corpus"], INDEX_SCHEMA),
            "contamination_flags": gather("contamination_flags", tasks, by_task, FLAG_SCHEMA),
            "predictions": gather("predictions", cells, by_cell, CELL_SCHEMA),
            "scores": gather("scores", cells, by_cell, SCORE_SCHEMA),
            **{name: gather(name, [()], (), figure_frame(name, []).schema) for name in FIGURE_TABLES},
        }
        database.publish(workspace.home.database, tables)


def _pack_tags(frame: pl.DataFrame) -> pl.DataFrame:
    """Benchmarks have different tags, so in the shared table they are one column of JSON."""
    tags = cs.starts_with(TAG)
    if not frame.select(tags).width:
        return frame
    packed = pl.struct(tags.name.map(lambda name: name.removeprefix(TAG))).struct.json_encode()
    return frame.with_columns(tags=packed).drop(tags)
