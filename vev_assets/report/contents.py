"""What a report holds. The field names here are those of report.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, fields
from typing import Any, get_args

import polars as pl

from vev_assets.core.errors import Failure

FORMAT = 1


@dataclass(frozen=True)
class Work:
    model_loads: int = 0
    requests_run: int = 0
    requests_cached: int = 0
    images_encoded: int = 0
    inference_seconds: float = 0.0

    def __add__(self, other: "Work") -> "Work":
        return Work(*(own + more for own, more in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Result:
    benchmark: str
    suite: str | None
    checkpoint: str
    subset: str
    metric: str
    unit: str
    n: int  # items in this figure
    value: float
    low: float | None
    high: float | None
    clusters: int
    items: int  # in the run of this benchmark
    total: int  # in a full run of it
    unscored: int  # of `items`; any makes the figure incomplete
    note: str | None


@dataclass(frozen=True)
class Difference(Result):
    """The checkpoint's value minus the baseline's."""

    baseline: str


@dataclass(frozen=True)
class Slice(Result):
    tag: str
    slice: str


@dataclass
class Figures:
    results: list[Result] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    slices: list[Slice] = field(default_factory=list)


FIGURE_TABLES: dict[str, type[Result]] = {"results": Result, "differences": Difference, "slices": Slice}


def figure_frame(table: str, rows: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    schema: dict[str, Any] = {
        column.name: (get_args(column.type) or [column.type])[0] for column in fields(FIGURE_TABLES[table])
    }
    return pl.DataFrame(rows, schema=schema)


@dataclass(frozen=True)
class Report:
    baseline: str
    figures: Figures
    work: Work
    notices: list[str]
    warnings: list[str]
    failures: list[Failure]
    benchmarks: list[dict[str, Any]]  # each one's source, size and drops
    runs: list[dict[str, Any]]  # by benchmark and checkpoint: fingerprint, cues, share, image tokens
    method: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        rest = asdict(self)
        return {"format": FORMAT, **rest.pop("figures"), **rest}
