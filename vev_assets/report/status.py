"""What `vev status` prints."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from vev_assets.report.blocks import Block, Bullets, Table
from vev_assets.report.numbers import task_label


def page(status: Mapping[str, Any]) -> Iterator[Block]:
    grid: dict[str, dict[str, str]] = {}
    reasons: dict[str, list[str]] = {}
    for cell in status["cells"]:
        benchmark = task_label(cell["benchmark"], cell["suite"])
        grid.setdefault(cell["checkpoint"], {})[benchmark] = cell["state"]
        if cell["why"]:
            reasons.setdefault(cell["why"], []).append(cell["checkpoint"])
    yield Table(["checkpoint", *next(iter(grid.values()))], [[name, *row.values()] for name, row in grid.items()])
    counts = ", ".join(f"{count:,} {state}" for state, count in Counter(c["state"] for c in status["cells"]).items())
    yield f"{counts}." + " A run is at work." * status["running"]
    if lines := [*(f"{', '.join(dict.fromkeys(names))}: {why}" for why, names in reasons.items()), *status["notes"]]:
        yield Bullets(lines)
