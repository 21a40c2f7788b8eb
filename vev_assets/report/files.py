"""The files in reports/."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vev_assets.core.files import replacing
from vev_assets.report.blocks import as_markdown
from vev_assets.report.contents import FORMAT, Report
from vev_assets.report.page import page

FILES = ("report.md", "report.json", "predictions.jsonl", "contamination.json")


def write_files(
    folder: Path, report: Report, items: Iterable[Mapping[str, Any]], contamination: Mapping[str, Any]
) -> None:
    contents: tuple[Iterable[str], ...] = (
        [as_markdown(page(report))],
        [_json(report.to_json(), indent=1)],
        (_json({"format": FORMAT, **item}) for item in items),
        [_json({"format": FORMAT, **contamination}, indent=1)],
    )
    for name, pieces in zip(FILES, contents, strict=True):
        with replacing(folder / name) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(pieces)


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, allow_nan=False) + "\n"
