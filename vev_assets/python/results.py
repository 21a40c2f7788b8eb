"""What `api.run`, `api.compare` and `api.evaluate` return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from vev_assets.core.errors import Failure, VevError
from vev_assets.core.work import Work
from vev_assets.report.blocks import Bullets, as_text
from vev_assets.report.gate import Gate, Outcome, gate_on
from vev_assets.report.schema import REPORT_SCHEMAS, Comparison
from vev_assets.report.sections import recipes, verdicts

_FAILURES_SHOWN = 20


@dataclass(frozen=True)
class ComparisonResult:
    """The overall verdict on `checkpoint`. Where there is none, `verdict` is None and `reason` says why."""

    checkpoint: str
    against: str
    verdict: str | None
    reason: str | None
    difference: float | None
    low: float | None
    high: float | None
    p: float | None
    n: int | None
    warnings: list[str]
    passed: bool  # what `--fail-on worse` would say
    summary: str = field(repr=False)
    benchmarks: pl.DataFrame = field(repr=False, compare=False)  # each benchmark's own verdict
    stopped: str | None = None  # why a quick comparison did not ask all the items

    @classmethod
    def of(cls, comparison: Comparison) -> "ComparisonResult":
        overall, *rows = (comparison.sides | comparison.row(verdict) for verdict in comparison.verdicts)
        return cls(
            **{name: value for name, value in overall.items() if name in cls.__annotations__},
            passed=passes(gate_on([comparison])),
            summary=recipes.paragraph(comparison) if comparison.seeds else verdicts.lines([comparison])[0],
            benchmarks=pl.DataFrame(rows, schema=REPORT_SCHEMAS["verdicts"]),
        )

    def __str__(self) -> str:
        return " ".join([self.summary, *(warning for warning in self.warnings if warning not in self.summary)])


@dataclass(frozen=True)
class EvaluationResult:
    """The figures of a model in memory, and its comparisons. One is None if there is nothing to compare with."""

    checkpoint: str
    step: int | None
    fingerprint: str
    metrics: dict[str, float]  # named [SUITE/]BENCHMARK/[SUBSET/]METRIC; an incomplete figure is left out
    previous: ComparisonResult | None
    start: ComparisonResult | None  # against the first checkpoint of its run
    baseline: ComparisonResult | None
    warnings: list[str]
    work: Work
    results: pl.DataFrame = field(repr=False, compare=False)

    @property
    def comparisons(self) -> dict[str, ComparisonResult]:
        sides = {"previous": self.previous, "start": self.start, "baseline": self.baseline}
        return {side: comparison for side, comparison in sides.items() if comparison}


@dataclass(frozen=True)
class RunResult:
    """The tables of the report that a run wrote, and what its gate found."""

    baseline: str
    passed: bool  # what `--fail-on worse` would say
    reasons: list[str]  # why it did not pass
    warnings: list[str]
    work: Work
    results: pl.DataFrame = field(repr=False, compare=False)
    verdicts: pl.DataFrame = field(repr=False, compare=False)


class IncompleteError(VevError):
    """Some of the work failed. `result` holds what the rest gave."""

    def __init__(self, message: str, failures: Sequence[Failure] = (), result: Any = None) -> None:
        super().__init__(message)
        self.failures, self.result = failures, result


def require_complete(result: object, failures: Sequence[Failure]) -> None:
    if failures:
        message = as_text(["The results are incomplete:", Bullets(list(map(str, failures[:_FAILURES_SHOWN])))])
        raise IncompleteError(message, failures, result)


def passes(gate: Gate) -> bool:
    return gate.outcome()[0] is Outcome.PASSED
