"""Lay out a table for a paper: a row for each model or recipe, and a caption that says all that a reader needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

from vev_assets.core.names import list_names, listed
from vev_assets.report.export.protocol import protocol
from vev_assets.report.export.selection import ReportExcerpt
from vev_assets.report.export.titles import benchmark_title, metric_title
from vev_assets.report.formatting import ASTERISK, number
from vev_assets.report.readings import reading_of
from vev_assets.report.schema import WEIGHTED
from vev_assets.report.suite_table import GridCell, Line, SuiteFigures, suite_figures
from vev_assets.stats.verdict import LEAST_COVERAGE

MARKS = {"better": "↑", "worse": "↓"}
_NO_BEST = ("temperature",)


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str
    spread: float | None = None  # over seeds
    interval: tuple[float, float] | None = None
    verdict: str | None = None  # against the reference
    starred: bool = False
    notes: Sequence[str] = ()
    is_best: bool = False
    is_partial: bool = False  # Too few of its items are scored for it to be compared.


@dataclass(frozen=True)
class PaperTable:
    columns: Sequence[tuple[str, str]]  # each one's title, and the metric under it
    rows: Sequence[tuple[str, Sequence[Figure | None]]]
    caption: str

    @property
    def notes(self) -> list[str]:
        """Return each note once, in the order of the footnote marks."""
        return list(dict.fromkeys(note for _, row in self.rows for cell in row if cell for note in cell.notes))


def paper_tables(selection: ReportExcerpt) -> Iterator[PaperTable]:
    """Yield a table for each suite, and one for the benchmarks that are in none."""
    for suite in dict.fromkeys(run["suite"] for run in selection.report["runs"]):
        figures = suite_figures(selection.report, suite, selection.shown, selection.stale)
        if lines := list(_lines(figures, selection.style.metrics)):
            yield _Layout(selection, suite, figures, lines).table()


def _lines(figures: SuiteFigures, metrics: Sequence[str]) -> Iterator[Line]:
    """Yield each benchmark's chosen metrics, or else its headline, or else the first that it has without a judge."""
    present = dict.fromkeys(key[:2] for key in figures.results)
    for benchmark, about in figures.benchmarks.items():
        of_it = [metric for name, metric in present if name == benchmark]
        wanted = [about["headline"] if metric == "headline" else metric for metric in metrics or ["headline"]]
        chosen = [metric for metric in dict.fromkeys(wanted) if metric in of_it]
        yield from ((benchmark, metric) for metric in chosen or ([] if metrics else of_it[:1]))


@dataclass(frozen=True)
class _Layout:
    selection: ReportExcerpt
    suite: str | None
    figures: SuiteFigures
    lines: Sequence[Line]

    def table(self) -> PaperTable:
        averaged, rows = self._averaged(), dict[str, list[Figure | None]]()
        for name, members in self.selection.models.items():
            by_line = {
                line: [self.figures.cell(line, member, self.selection.subset) for member in members]
                for line in self.lines
            }
            rows[name] = [self._figure(name, line, cells) for line, cells in by_line.items()]
            if averaged:
                rows[name].append(self._average(name, {line: by_line[line] for line in averaged}))
        rows = {name: row for name, row in rows.items() if any(row)}
        metrics = [*(metric for _, metric in self.lines), ""]
        by_column = [_with_best(column, metrics[at]) for at, column in enumerate(zip(*rows.values(), strict=True))]
        has_one_metric = len({metric for _, metric in self.lines}) == 1
        columns = [(self._title(name), "" if has_one_metric else metric_title(metric)) for name, metric in self.lines]
        marked = [(self._title(name), row) for name, row in zip(rows, zip(*by_column, strict=True), strict=True)]
        cells = [cell for column in by_column for cell in column if cell]
        caption = " ".join(self._caption(cells, averaged, list(rows)))
        return PaperTable([*columns, *([("Average", "")] if averaged else [])], marked, caption)

    def _title(self, name: str) -> str:
        is_benchmark = name in self.figures.benchmarks
        return self.selection.style.names.get(name, benchmark_title(name) if is_benchmark else name)

    def _averaged(self) -> list[Line]:
        """Return the first rate of each benchmark. A suite may say which of its benchmarks count."""
        counted = next((row["averaged"] for row in self.selection.report["suites"] if row["suite"] == self.suite), ())
        rates = {key[:2] for key, row in self.figures.results.items() if row["unit"] == "rate"}
        first = {line[0]: line for line in reversed(self.lines) if line in rates and line[0] in (counted or line[:1])}
        return [line for line in self.lines if line in first.values()] if len(first) > 1 else []

    def _figure(self, name: str, line: Line, cells: Sequence[GridCell]) -> Figure | None:
        results = [cell.result for cell in cells if cell.result]
        if len(results) < len(cells):
            return None
        verdict, (first, *_) = self._verdicts(name).get((line[0], self.suite), {}), results
        has_interval = self.selection.style.intervals and len(results) == 1
        return replace(
            _over_seeds([result.value for result in results], first.unit, cells),
            interval=(first.low, first.high)
            if has_interval and first.low is not None and first.high is not None
            else None,
            verdict=verdict["verdict"] if verdict.get("metric") == line[1] else None,
        )

    def _average(self, name: str, by_line: Mapping[Line, Sequence[GridCell]]) -> Figure | None:
        cells = [cell for of_line in by_line.values() for cell in of_line]
        if not all(cell.result for cell in cells):
            return None
        means = [
            fmean(cell.result.value for cell in seed if cell.result) for seed in zip(*by_line.values(), strict=True)
        ]
        verdicts = self._verdicts(name)
        overall, parts = (
            verdicts.get(("overall", None), {}),
            [verdicts.get((line[0], self.suite), {}) for line in by_line],
        )
        # The overall verdict may be of other benchmarks, metrics or weights, and then says nothing of this average.
        is_its_verdict = (
            overall.get("verdict")
            and not any(note.startswith(WEIGHTED) for note in overall["notes"])
            and len(verdicts) == len(parts) + 1
            and all(
                part.get("metric") == metric and part["verdict"]
                for part, (_, metric) in zip(parts, by_line, strict=True)
            )
            and abs(fmean(part["difference"] for part in parts) - overall["difference"]) < 1e-9
        )
        return replace(_over_seeds(means, "rate", cells), verdict=overall["verdict"] if is_its_verdict else None)

    def _verdicts(self, name: str) -> dict[tuple[str, str | None], Mapping[str, Any]]:
        """Return a model's verdicts against the reference. None is on flagged items, or counts for stale figures."""
        selection, reference = self.selection, self.selection.reference
        is_stale = any(member in selection.stale for side in (name, reference) for member in selection.models[side])
        rows = (
            []
            if is_stale or selection.subset == "flagged"
            else selection.report.get("recipes" if name in selection.groups else "verdicts", [])
        )
        return {
            (row["benchmark"], row["suite"]): row
            for row in rows
            if (row["checkpoint"], row["against"]) == (name, reference)
        }

    def _caption(self, cells: Sequence[Figure], averaged: Sequence[Line], names: Sequence[str]) -> Iterator[str]:
        selection, units = self.selection, {cell.unit for cell in cells}
        metrics = list(dict.fromkeys(metric_title(metric) for _, metric in self.lines))
        subject = "Results" if metrics[1:] else metrics[0][0].upper() + metrics[0][1:]
        scale = (
            ""
            if not units & {"rate", "error"}
            else " in percent"
            if units <= {"rate", "error"}
            else ", with rates in percent"
        )
        items = {
            "all": "",
            "clean": ", on the items not found in the training data",
            "flagged": ", on the items found in the training data",
        }
        yield f"{subject}{scale}{items[selection.subset]}."
        if averaged:
            is_of_all = len(averaged) == len(self.lines)
            columns = [
                self._title(name) + (f" {metric_title(metric)}" if metrics[1:] else "") for name, metric in averaged
            ]
            yield f"The average is unweighted{'' if is_of_all else f', over {listed(columns)}'}."
        if any(cell.is_best for cell in cells):
            lowest = "; for errors, that is the lowest" if units - {"rate", "points"} else ""
            partial = any(cell.is_partial for cell in cells)
            among = f", among figures with at least {LEAST_COVERAGE:.0%} of their items scored" if partial else ""
            yield f"The best in each column is in bold{among}{lowest}."
        if seeds := {name: len(selection.models[name]) for name in names if name in selection.groups}:
            counts = [f"{count} for {self._title(name)}" for name, count in seeds.items()]
            how_many = f"{max(seeds.values())} seeds" if len(set(seeds.values())) == 1 else f"seeds ({listed(counts)})"
            if any(cell.spread is not None for cell in cells):
                yield f"± is the standard deviation over {how_many}."
        level = selection.report["method"]["level"]
        if any(cell.interval for cell in cells):
            yield f"Brackets hold {level:.0%} intervals."
        yield from self._on_the_tests(cells, names, 1 - level)
        if any(cell.starred for cell in cells):
            yield ASTERISK
        titles = {member: self._title(name) for name in names for member in selection.models[name]}
        benchmarks = {name for name, _ in self.lines}
        readings = {reading_of(metric, selection.report["method"]) for _, metric in self.lines}
        report = selection.report if len(readings) > 1 else {**selection.report, "method": {"reading": min(readings)}}
        yield protocol(report, self.suite, benchmarks, titles, lambda name: titles.get(name) or self._title(name))
        if len(readings) > 1:
            yield "Official figures grade the raw reply, and the others the answer read from it."

    def _on_the_tests(self, cells: Sequence[Figure], names: Sequence[str], alpha: float) -> Iterator[str]:
        if not any(cell.verdict for cell in cells):
            return
        reference = self.selection.reference
        verdicts = {name: self._verdicts(name) for name in names if name != reference}
        noise, models = "paired by item", self.selection.models
        if with_seeds := [name for name in verdicts if verdicts[name] and (models[name][1:] or models[reference][1:])]:
            is_of_all = len(with_seeds) == sum(map(bool, verdicts.values()))
            noise = "over items and seeds" + ("" if is_of_all else " where there are several")
        flagged = any(row["flagged"] for by_task in verdicts.values() for row in by_task.values())
        yield (
            f"{MARKS['better']} and {MARKS['worse']} mark results significantly better and worse than "
            f"{self._title(reference)} (p ≤ {alpha:.2g}, {noise}, with Holm's correction over the benchmarks"
            f"{', without the items found in the training data' if flagged else ''})."
        )
        tested = {name for name, by_task in verdicts.items() if any(row["verdict"] for row in by_task.values())}
        if untested := [self._title(name) for name in verdicts if name not in tested]:
            yield f"There is no such test of {list_names(untested)}."


def _over_seeds(values: Sequence[float], unit: str, cells: Sequence[GridCell]) -> Figure:
    notes = list(dict.fromkeys(note for cell in cells for note in cell.notes))
    spread = stdev(values) if values[1:] else None
    results, starred = [cell.result for cell in cells if cell.result], any(cell.starred for cell in cells)
    is_partial = any(
        result.is_stopped or result.items - result.unscored < LEAST_COVERAGE * result.items for result in results
    )
    return Figure(fmean(values), unit, spread, starred=starred, notes=notes, is_partial=is_partial)


def _with_best(column: Sequence[Figure | None], metric: str) -> list[Figure | None]:
    """Mark every figure that is printed as the best is. A partial one does not compete."""
    figures = [figure for figure in column if figure and not figure.is_partial]
    if len(figures) < 2 or metric in _NO_BEST:
        return list(column)
    unit = figures[0].unit
    best = number((max if unit in ("rate", "points") else min)(figure.value for figure in figures), unit)
    return [
        figure and replace(figure, is_best=not figure.is_partial and number(figure.value, unit) == best)
        for figure in column
    ]
