"""The outcome of `vev score`."""

from dataclasses import dataclass
from typing import Any

from vev_assets.report.blocks import Block, Bullets, Heading, Table
from vev_assets.report.contents import FORMAT
from vev_assets.report.numbers import n_of, number, with_interval
from vev_assets.stats.bootstrap import Estimate


@dataclass(frozen=True)
class ScoredReplies:
    benchmark: str
    estimates: dict[str, Estimate]  # by metric; the first is the headline
    units: dict[str, str]
    slices: dict[str, dict[str, dict[str, float]]]  # tag -> value -> metric
    n: int
    total: int
    missing: int
    unparsed: int
    unknown: int
    repeated: int
    failed: int
    warnings: list[str]
    errors: list[str]

    def to_json(self) -> dict[str, Any]:
        headline = next(iter(self.estimates))
        return {
            "format": FORMAT,
            "headline": self.estimates[headline].value,
            "headline_metric": headline,
            "metrics": {name: found.value for name, found in self.estimates.items()},
            "intervals": {name: [found.low, found.high] for name, found in self.estimates.items()},
            "notes": {name: found.note for name, found in self.estimates.items() if found.note},
            **{name: value for name, value in vars(self).items() if name not in ("estimates", "units")},
        }

    def page(self) -> list[Block]:
        figures = [
            [
                name,
                f"{found.n:,}",
                with_interval(found.value, found.low, found.high, self.units[name]),
                found.note or "",
            ]
            for name, found in self.estimates.items()
        ]
        blocks: list[Block] = [
            Heading(f"{self.benchmark}: {n_of(self.n, self.total)} items"),
            Table(["metric", "n", "percent, with 95% interval", ""], figures),
        ]
        for tag, values in self.slices.items():
            names = [name for name in self.estimates if any(name in found for found in values.values())]
            rows = [
                [value, *(number(found[name], self.units[name]) if name in found else "" for name in names)]
                for value, found in values.items()
            ]
            blocks.append(Table([tag, *names], rows))
        blocks.append(f"Unparsed, and counted as wrong: {self.unparsed:,}. Missing, and left out: {self.missing:,}.")
        return [*blocks, Bullets(self.warnings)] if self.warnings else blocks
