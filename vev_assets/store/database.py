"""vev.duckdb: a copy of the current tables, for people to query. The pipeline never reads it."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from vev_assets.core.files import replacing

FORMAT = 1


def publish(path: Path, tables: Mapping[str, pl.DataFrame]) -> None:
    """Write a new file and rename it over the old, so that nobody who has the old one open blocks the run."""
    import duckdb

    with replacing(path) as temporary:
        with duckdb.connect(temporary) as database:
            for name, frame in {**tables, "vev": pl.DataFrame({"format": [FORMAT]})}.items():
                database.from_arrow(frame.to_arrow()).create(name)
        # A log that a read-write user left for the old file would make the new one unopenable.
        path.with_name(path.name + ".wal").unlink(missing_ok=True)
