"""One row of a table, whatever file it came from."""

import ast
import base64
import datetime
import json
import math
import os
import re
import unicodedata
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from vev_assets.core.errors import VevError, excerpt
from vev_assets.core.names import identifier

_LONGEST_PATH = 1024
_MOST_COMMAS = 100_000  # The parser of Python literals takes a kilobyte for each value.
_VALUE = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?(?:e[-+]?\d++)?)"""
_AS_NUMPY_PRINTS = re.compile(rf"\s*+\[\s*+{_VALUE}(?:\s++{_VALUE})++\s*+\]\s*+")

REPLY_COLUMNS = (
    *("prediction", "response", "raw_response", "predict", "model_prediction", "model_response", "model_output"),
    *("pred", "reply", "generated_text"),
)


@lru_cache(maxsize=1024, typed=True)
def column_name(header: object) -> str:
    return identifier(as_text(header))


def as_text(cell: object) -> str:
    """Return a cell as written. No text is taken for a missing value: `None` and `NA` can be answers."""
    if type(cell) is str and cell.isascii():
        return cell
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date().isoformat()
    return str(cell).encode(errors="replace").decode()  # JSON can hold a lone surrogate, which nothing can store.


def literal(cell: object) -> Any:
    """Return the value that a text spells as JSON, in Python or as numpy prints it. Any other cell stays as it is."""
    if not isinstance(cell, str):
        return cell
    if cell.lstrip().startswith("[") and _AS_NUMPY_PRINTS.fullmatch(cell):  # Python would join the texts into one.
        return [literal(value) for value in re.findall(_VALUE, cell)]
    for parse in (json.loads, ast.literal_eval) if cell.count(",") < _MOST_COMMAS else (json.loads,):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # LaTeX's backslashes would cause warnings.
            return parse(as_text(cell).strip())
    return cell


def numbers(cell: object, count: int) -> list[float] | None:
    """Return a cell's list of this many finite numbers, which may be written as text. Else return None."""
    values = literal(cell)
    if not (isinstance(values, list | tuple) and len(values) == count):
        return None
    return list(values) if all(type(value) in (int, float) and abs(value) < 1e15 for value in values) else None


@dataclass(frozen=True, slots=True)
class Row:
    cells: Mapping[str, Any]  # Its keys come from `column_name`.
    file: Path
    number: int  # It is what the user's editor or spreadsheet shows, or 0 for a file that is one row.
    fault: str | None = None  # It says why the row could not be read at all.

    @property
    def where(self) -> str:
        return f"{self.file}, row {self.number}" if self.number else str(self.file)

    def get(self, *columns: str) -> str:
        """Return the first of these cells that holds anything, stripped, or else the empty string."""
        for column in columns:
            if (cell := self.cells.get(column)) is not None and (text := as_text(cell).strip()):
                return text
        return ""

    def need(self, *columns: str) -> str:
        if text := self.get(*columns):
            return text
        raise VevError(f"`{columns[0]}` is empty or missing. Fill it in, or remove the row.")

    def id(self, *columns: str) -> str:
        """Like `get`, but restore an id that a spreadsheet may have turned from 12 into 12.0, 12,0 or 12.00."""
        return re.sub(r"^(\d+)(\.00?|,00?)$", r"\1", self.get(*columns))

    def listed(self, column: str) -> list[str] | None:
        """Return a cell's list, which may be written as JSON or by Python. Else return None."""
        cell = literal(self.cells.get(column))
        return list(map(as_text, cell)) if isinstance(cell, list) else None

    def with_cells(self, **cells: object) -> "Row":
        return Row({**self.cells, **cells}, self.file, self.number, self.fault)

    def options(self, labels: str = "ABCD", missing: str = "") -> dict[str, str]:
        """Return the filled cells of the columns A, B, ... A gap keeps the later labels as they are."""
        return {label: text for label in labels if (text := self.get(label.lower())) not in ("", missing)}

    def images(self, column: str = "image") -> tuple[bytes | Path, ...]:
        """Read images from bytes, the hub's {bytes, path}, base64, a path relative to the file, or a list of these."""
        cell = self.cells.get(column)
        cell = literal(cell) if isinstance(cell, str) and cell.lstrip().startswith("[") else cell
        return tuple(filter(None, map(self._image, cell if isinstance(cell, list) else [cell])))

    def _image(self, cell: object) -> bytes | Path | None:
        if isinstance(cell, Mapping):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, bytes | Path):
            return cell
        text = re.sub(r"^data:[\w/+.-]*;base64,", "", as_text(cell).strip())
        if not text:
            return None
        name = text.strip('"').replace("\\", "/")  # Windows copies a path with quotes.
        path = self.file.parent / name[:_LONGEST_PATH]
        if len(text) < _LONGEST_PATH and ("." in text or len(text) <= 64 or os.path.exists(path)):  # noqa: PTH110
            return path if name.isascii() else _as_stored(self.file.parent, name)
        try:
            return base64.b64decode("".join(text.split()) + "==")
        except ValueError:
            return self.file.parent / excerpt(text)  # It is reported as a missing file if it is ever needed.


def _as_stored(folder: Path, name: str) -> Path:
    """macOS may store an accent apart from its letter, where a table does not."""
    forms = [folder / form for form in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))]
    return next(filter(os.path.exists, forms), forms[0])  # Path.exists raises if a name is too long.
