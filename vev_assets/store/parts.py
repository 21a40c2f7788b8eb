"""Derived tables: one Parquet file for each partition of each, replaced when what it was built from changes."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from vev_assets.core.errors import Failure
from vev_assets.core.files import write_whole
from vev_assets.core.hashing import digest

FORMAT = 1
UNREADABLE = (OSError, ValueError, KeyError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


@dataclass(frozen=True)
class Part:
    frame: pl.DataFrame
    facts: Mapping[str, Any] = field(default_factory=dict)  # about the whole part, as JSON; shown in the UI and report
    failures: Sequence[Failure] = ()
    watched: Mapping[str, str] = field(default_factory=dict)  # files that it is stale without: path -> signature
    version: str = ""  # the digest of all that it was built from


class PartStore:
    """Every part can be built again, so one that is torn or in another format simply counts as absent."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, table: str, key: Sequence[str]) -> Part | None:
        try:
            with self.path(table, key).open("rb") as file:  # opened once, as another run may replace it
                about = json.loads(pl.read_parquet_metadata(file)["vev"])
                if about["format"] != FORMAT:
                    return None
                file.seek(0)
                frame = pl.read_parquet(file)
        except UNREADABLE:
            return None
        failures = [Failure(**failure) for failure in about["failures"]]
        return Part(frame, about["facts"], failures, about["watched"], about["version"])

    def write(self, table: str, key: Sequence[str], part: Part) -> Part:
        about = {
            "format": FORMAT,
            "version": part.version,
            "facts": part.facts,
            "failures": [asdict(failure) for failure in part.failures],
            "watched": part.watched,
        }
        write_parquet(self.path(table, key), part.frame, {"vev": json.dumps(about)})
        return part

    def path(self, table: str, key: Sequence[str]) -> Path:
        return self._folder / table / f"{digest(*key)[:32]}.parquet"  # a user's name is never a file's


def write_parquet(path: Path, frame: pl.DataFrame, metadata: dict[str, str] | None = None) -> None:
    """By way of memory, so that a full disk is the system's own error."""
    frame.write_parquet(buffer := io.BytesIO(), metadata=metadata)
    write_whole(path, buffer.getvalue())
