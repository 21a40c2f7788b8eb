"""What is logged of a checkpoint, and what a tracker does with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from vev_assets.config.home import Home
from vev_assets.core.names import n_of, task_label
from vev_assets.report.export.selection import ReportExcerpt
from vev_assets.report.formatting import notes_on
from vev_assets.report.schema import Result


@dataclass(frozen=True)
class Point:
    checkpoint: str
    step: int
    values: Mapping[str, float]
    notes: Sequence[str]  # what a table would say beside them


@dataclass
class Logged:
    run_id: str
    where: str
    new: int = 0  # values
    unchanged: int = 0
    changed_steps: list[int] = field(default_factory=list)  # at which the run already had other values

    def take(self, point: Point, earlier: Mapping[str, float]) -> dict[str, float]:
        """Count the point in, and return the values that the run lacks at its step."""
        lacking = {key: value for key, value in point.values.items() if earlier.get(key) != value}
        self.new += len(lacking)
        self.unchanged += len(point.values) - len(lacking)
        if lacking.keys() & earlier.keys():
            self.changed_steps.append(point.step)
        return lacking


class Tracker(Protocol):
    def sanitize(self, name: str) -> str:
        """Return one part of a metric's name as the tracker allows it. No two collide, whatever else is logged."""

    def named_run(self) -> str | None:
        """Return the run that the tracker's environment variables name."""

    def log(self, run: str, title: str, points: Sequence[Point], folder: Path, home: Home) -> Logged:
        """Add to the run what it lacks. `run` tells it from all others, and `title` is the name that it shows."""


def point_of(selection: ReportExcerpt, checkpoint: str, step: int, sanitize: Callable[[str], str]) -> Point:
    """Return its metrics, named [SUITE/]BENCHMARK/[SUBSET/][quick/]METRIC. No benchmark is named as a suite."""
    values, notes = dict[str, float](), list[str]()
    overlaps = selection.rows("contamination", [checkpoint])
    starred = {(row["benchmark"], row["suite"]) for row in overlaps if row["overlap"]}
    for result in (Result(**row) for row in selection.rows("results", [checkpoint])):
        subset, sample = None if result.subset == "all" else result.subset, "quick" if result.is_stopped else None
        parts = result.suite, result.benchmark, subset, sample, result.metric  # One curve has no other items on it.
        key = "/".join(sanitize(part) for part in parts if part)
        figures = {"": result.value, "_low": result.low, "_high": result.high, "_n": result.n}
        values |= {key + suffix: float(value) for suffix, value in figures.items() if value is not None}
        remarks = notes_on(result)
        if result.items < result.total and not result.is_stopped:
            remarks.append(f"{n_of(result.items, result.total)} items")
        if (result.benchmark, result.suite) in starred:
            remarks.append("overlaps the training data")
        notes += [f"{task_label(result.benchmark, result.suite)}: {remark}" for remark in remarks]
    return Point(checkpoint, step, values, list(dict.fromkeys([*notes, *selection.warnings([checkpoint])])))
