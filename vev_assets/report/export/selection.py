"""The part of report.json that is exported."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from vev_assets.core.names import task_label
from vev_assets.report.export.protocol import protocol
from vev_assets.report.formatting import ASTERISK
from vev_assets.report.readings import caption_if_written
from vev_assets.report.suite_table import Grid, grids

_BY_BENCHMARK = ("results", "differences", "slices", "verdicts", "contamination", "benchmarks", "runs")


@dataclass(frozen=True)
class PaperStyle:
    metrics: Sequence[str] = ()  # none means each benchmark's headline
    names: Mapping[str, str] = field(default_factory=dict)  # what to print for a checkpoint, a group or a benchmark
    intervals: bool = False


@dataclass(frozen=True)
class ReportExcerpt:
    report: Mapping[str, Any]
    checkpoints: Sequence[str]  # as asked for
    subset: str = "all"
    stale: Mapping[str, str] = field(default_factory=dict)  # checkpoint -> why its figures may be out of date
    asked: Sequence[str] = ()  # the checkpoints and groups, if any were named; `checkpoints` has a group's seeds
    style: PaperStyle = field(default_factory=PaperStyle)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        return groups_in(self.report)

    @cached_property
    def models(self) -> dict[str, list[str]]:
        """Return the checkpoints of each row of a paper's table. The baseline's is the first.

        If none was named, a group stands for all the checkpoints of its runs.
        """
        names, baseline = list(self.asked), self.report["baseline"]
        if not names:
            run_of = {row["checkpoint"]: row["run"] or row["checkpoint"] for row in self.report.get("ranking", [])}
            in_groups = {run_of.get(seed, seed) for seeds in self.groups.values() for seed in seeds}
            names = [*(name for name in self.checkpoints if run_of.get(name, name) not in in_groups), *self.groups]
        first = next((name for name in names if baseline in self.groups.get(name, ())), baseline)
        return {name: self.groups.get(name, [name]) for name in (first, *names)}

    @cached_property
    def reference(self) -> str:
        """Return the row that the others are tested against. Groups are compared only with another group."""
        pairs = ((row["checkpoint"], row["against"]) for row in self.report.get("recipes", []))
        return next((pair[1] for pair in pairs if set(pair) <= self.models.keys()), next(iter(self.models)))

    @property
    def shown(self) -> list[str]:
        """Return the baseline, and then the other checkpoints."""
        return list(dict.fromkeys([self.report["baseline"], *self.checkpoints]))

    def rows(self, table: str, checkpoints: Sequence[str]) -> list[dict[str, Any]]:
        """Return these checkpoints' rows on the chosen subset. Verdicts have no subset, and are always kept."""
        chosen = set(checkpoints)
        rows = (row for row in self.report[table] if row["checkpoint"] in chosen)
        return [row for row in rows if row.get("subset", self.subset) == self.subset]

    def warnings(self, checkpoints: Sequence[str]) -> list[str]:
        """Return what bears on these checkpoints' verdicts. A report of format 1 has it only for all together."""
        rows = self.rows("verdicts", checkpoints)
        if not (rows and "warnings" in rows[0]):
            return list(self.report["warnings"])
        texts = (
            f"{row['checkpoint']} against {row['against']}: {text}." if text in row["notes"] else text
            for row in rows
            for text in row["warnings"]
        )
        causes = (
            f"{row['checkpoint']} has no verdict against {row['against']} on "
            f"{task_label(row['benchmark'], row['suite'])}, since {row['reason']}."
            for row in rows
            if row["reason"] and row.get("explained_by")
        )
        return list(dict.fromkeys([*causes, *texts]))

    def grids(self, checkpoints: Sequence[str]) -> Iterator[Grid]:
        return grids(self.report, checkpoints, self.subset, self.stale)

    def caption(self, grid: Grid) -> str:
        """Return a caption that explains the table wherever it is pasted."""
        results = [(cell.result, cell.starred) for _, cells in grid.rows for cell in cells if cell.result]
        averaged = next((row["averaged"] for row in self.report["suites"] if row["suite"] == grid.suite), ())
        sentences = [
            f"On {self.subset} items.",
            f"Rates and errors are in percent, with {self.report['method']['level']:.0%} intervals.",
            f"The baseline is {self.report['baseline']}.",
        ]
        if any(result.benchmark == "avg" for result, _ in results):
            sentences.append(f"Avg is the mean of {', '.join(averaged)}.")
        if any(starred for _, starred in results):
            sentences.append(ASTERISK)
        benchmarks, checkpoints = (
            {getattr(result, side) for result, _ in results} for side in ("benchmark", "checkpoint")
        )
        sentences.append(protocol(self.report, grid.suite, benchmarks, checkpoints))
        return " ".join(sentences) + caption_if_written(self.report)


def groups_in(report: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return each group's seeds. Where a checkpoint has a group's name, the name means the checkpoint."""
    checkpoints = {run["checkpoint"] for run in report["runs"]}
    return {row["group"]: row["checkpoints"] for row in report.get("seeds", []) if row["group"] not in checkpoints}


def narrowed(report: Mapping[str, Any], benchmarks: Sequence[str]) -> dict[str, Any]:
    """Keep these benchmarks, and drop what also stands for others: averages, pooled figures and overall verdicts."""
    tables = {name: [row for row in report[name] if row["benchmark"] in benchmarks] for name in _BY_BENCHMARK}
    tables["recipes"] = [row for row in report.get("recipes", []) if row["benchmark"] in benchmarks]
    suites = [row | {"lines": [line for line in row["lines"] if line[0] in benchmarks]} for row in report["suites"]]
    return {**report, **tables, "suites": suites}
