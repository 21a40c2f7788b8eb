"""What `vev cache` prints."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from vev_assets.report.blocks import Block, Table


def page(survey: Mapping[str, Any]) -> Iterator[Block]:
    if "removed_images" in survey:
        yield f"Removed the features of {survey['removed_images']:,} images, {_size(survey['removed_bytes'])}."
    yield (
        f"{survey['path']} holds the features of {survey['images']:,} images: "
        f"{_size(survey['bytes'])} of at most {_size(survey['max_bytes'])}."
    )
    rows = [
        [tower["tower"][:12], f"{tower['images']:,}", _size(tower["bytes"]), _time(tower["used"]), tower["model"]]
        for tower in survey["towers"]
    ]
    if rows:
        yield Table(["tower", "images", "size", "last used", "first seen in"], rows)


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")
