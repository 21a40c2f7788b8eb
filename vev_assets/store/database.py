"""Write vev.duckdb, a copy of the current tables for people to query. The pipeline never reads it."""

import itertools
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from vev_assets.core.errors import is_disk_full
from vev_assets.core.files import remove_leftovers, replacing
from vev_assets.core.hashing import digest
from vev_assets.core.progress import Log
from vev_assets.store.incremental import Contents

FORMAT = 2
_ROWS_AT_ONCE = 250_000

Key = tuple[str, ...]


@dataclass(frozen=True)
class DatabaseTable:
    key_columns: Sequence[str]  # An empty text in a key is null in its column.
    schema: Mapping[str, pl.DataType]  # of the other columns
    versions: Mapping[Key, str]  # of each partition
    read: Callable[[Key], pl.DataFrame | None]

    @cached_property
    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema={**dict.fromkeys(self.key_columns, pl.String()), **self.schema})


def publish(path: Path, notes: Path, tables: Mapping[str, DatabaseTable], log: Log) -> None:
    """Change a copy and rename it over the old file, so that nobody who has that open blocks the run.

    Only vev's own tables are changed. The old file is kept under another name if the copy may lack any of its data.
    """
    layout = digest(FORMAT, {name: str(table.empty.schema) for name, table in tables.items()})
    wanted = {name: {json.dumps(k): v for k, v in table.versions.items()} for name, table in tables.items()}
    contents = Contents(path, notes)
    if (contents.read() or {}).get(layout) == wanted and not _write_ahead_log(path).exists():
        return
    import duckdb

    remove_leftovers(path)
    with _keeping_writers_out(path) as is_free, replacing(path) as temporary:
        is_copied = path.exists() and _copy(path, temporary)
        old = (contents.read() or {}).get(layout) if is_copied and not _write_ahead_log(path).exists() else None
        with duckdb.connect(temporary, config={"memory_limit": "1GB"}) as database:
            names = {name for (name,) in database.execute("select table_name from duckdb_tables()").fetchall()}
            is_foreign = "vev" not in names and not names.isdisjoint(tables)
            if not old:
                _renew(database, {"vev": pl.DataFrame({"format": [FORMAT]})} | {n: t.empty for n, t in tables.items()})
            for name, table in tables.items():
                _update(database, name, table, old[name] if old else {}, wanted[name])
            database.execute("checkpoint")  # On closing, a failure to write would go unnoticed.
        if path.exists() and (is_foreign or not (is_free and is_copied)):
            kept, why = _set_aside(path), "has tables of yours under vev's names, and is kept as"
            if not is_copied:
                why = "cannot be read, and is kept as"
            elif not is_free:
                why = "is open for writing, and what is written from now on goes to"
            log(f"The old {path.name} {why} {kept}. Delete that once you need nothing in it.")
        _write_ahead_log(path).unlink(missing_ok=True)  # The old file's would make the new one unopenable.
    contents.write({layout: wanted})


def _write_ahead_log(path: Path) -> Path:
    """Return the file in which DuckDB keeps the changes that it has not yet merged."""
    return path.with_name(path.name + ".wal")


@contextmanager
def _keeping_writers_out(path: Path) -> Iterator[bool]:
    """Hold the file open to read, and yield whether that worked, which it does not while another is writing."""
    import duckdb

    try:
        reader = duckdb.connect(path, read_only=True) if path.exists() else None
    except duckdb.Error:
        reader = None
    with reader or nullcontext():
        yield reader is not None


def _copy(path: Path, copy: Path) -> bool:
    """Copy the file with its log merged, or else without. Return whether either gives a database that opens."""
    import duckdb

    for with_wal in (True, False) if _write_ahead_log(path).exists() else (False,):
        try:
            shutil.copyfile(path, copy)
            if with_wal:
                shutil.copyfile(_write_ahead_log(path), _write_ahead_log(copy))
            with duckdb.connect(copy) as database:
                database.execute("checkpoint")
            return True
        except (duckdb.Error, FileNotFoundError) as error:
            if is_disk_full(error):
                raise
            copy.unlink(missing_ok=True)
        finally:
            _write_ahead_log(copy).unlink(missing_ok=True)
    return False


def _set_aside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-old-{number}") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    with suppress(FileNotFoundError):
        _write_ahead_log(path).rename(_write_ahead_log(kept))
    return kept


def _renew(database: Any, frames: Mapping[str, pl.DataFrame]) -> None:
    """Make vev's tables anew, with the indexes that the user gave them."""
    import duckdb

    query = "select sql from duckdb_indexes() where schema_name = 'main' and list_contains(?, table_name)"
    indexes = database.execute(query, [list(frames)]).fetchall()
    for name, frame in frames.items():
        database.execute(f"drop table if exists {name}")
        database.from_arrow(frame.to_arrow()).create(name)
    for (statement,) in indexes:
        with suppress(duckdb.BinderException):  # Its column is gone.
            database.execute(statement)


def _update(database: Any, name: str, table: DatabaseTable, old: Mapping[str, str], wanted: Mapping[str, str]) -> None:
    if outdated := [json.loads(key) for key, version in old.items() if wanted.get(key) != version]:
        if table.key_columns:
            database.register("outdated", pl.DataFrame(outdated, list(table.key_columns), orient="row").to_arrow())
            same = " and ".join(f"coalesce({name}.{column}, '') = outdated.{column}" for column in table.key_columns)
            database.execute(f"delete from {name} using outdated where {same}")
        else:
            database.execute(f"delete from {name}")
    new = [tuple(json.loads(key)) for key, version in wanted.items() if old.get(key) != version]
    for frame in _batches(table, new):
        database.from_arrow(frame.to_arrow()).insert_into(name)


def _batches(table: DatabaseTable, keys: Sequence[Key]) -> Iterator[pl.DataFrame]:
    frames: list[pl.DataFrame] = []
    for key in keys:
        if (frame := table.read(key)) is not None and len(frame):
            named = zip(table.key_columns, key, strict=True)
            frames.append(frame.with_columns(**{name: pl.lit(value or None, pl.String) for name, value in named}))
        if frames and (key == keys[-1] or sum(map(len, frames)) >= _ROWS_AT_ONCE):
            yield pl.concat([table.empty, *frames], how="diagonal")
            frames = []
