"""The report's tables of results: by suite, by slice, of calibration, and of the time that inference took."""

from collections.abc import Iterator, Mapping
from typing import Any

from vev_assets.core.names import task_label
from vev_assets.report import readings
from vev_assets.report.blocks import Block, Heading, Table
from vev_assets.report.formatting import ASTERISK, CALIBRATION, cell, row_label
from vev_assets.report.schema import Report, Result
from vev_assets.report.suite_table import NOT_JUDGED, grids_of
from vev_assets.stats.readings import other_reading

SUBSETS = ("all", "clean", "flagged")


def suites_of(report: Report) -> list[str | None]:
    return list(dict.fromkeys(run["suite"] for run in report.runs))


def headline_table(report: Report, layout: Mapping[str, Any]) -> Iterator[Block]:
    """Yield a suite's own table. It always has a row for each benchmark, so that it fits a terminal."""
    suite, averaged = layout["suite"], ", ".join(layout["averaged"])
    seconds = {run["checkpoint"]: run["training_seconds"] for run in report.runs if run["suite"] == suite}
    grid = next(grid for grid in grids_of(report, list(seconds)) if grid.suite == suite)
    table = (grid.transposed() if layout["row_for_each_checkpoint"] else grid).as_table()
    on_average = f"Avg is the mean of {averaged}, given only when all are there."
    notes = [on_average if averaged else "The first row is the primary figure."]
    if layout["not_requested"]:
        notes.append(f"Not run, as they have no [benchmarks.NAME] section: {', '.join(layout['not_requested'])}.")
    yield _caption(report, suite, *notes)
    training = ["training (seconds)", *(f"{time:,.0f}" if time else "unknown" for time in seconds.values())]
    yield Table(table.header, [*table.rows, training]) if averaged or any(seconds.values()) else table


def by_subset(report: Report, suite: str | None) -> Iterator[Block]:
    """Yield every figure of a suite's benchmarks, on all, clean and flagged items."""
    results = {_key(result): result for result in report.estimates.results if result.suite == suite}
    changes = {_key(change): change for change in report.estimates.differences if change.suite == suite}
    others, starred = readings.differing(results.values(), report.method), _starred(report, suite)
    columns = [other_reading(readings.headline_reading(report.method)).removesuffix("_")] if others else []
    columns += [f"vs {report.baseline}"] if changes else []

    def figures(result: Result) -> Iterator[str]:
        yield cell(result, labelled=True)
        if others:
            yield cell(others.get(result), labelled=True)
        if changes:
            yield cell(changes.get(_key(result)), signed=True, labelled=result.is_stopped)

    on_ece = f"ECE is the expected calibration error, over {report.method['ece_bins']} equal-width bins."
    yield _caption(report, suite, "Differences are measured on the same items.", on_ece)
    for subset in SUBSETS:
        accuracies, further = [], []
        for key, result in results.items():
            if result.subset != subset or readings.is_of_one_reading(result.metric):
                continue
            star = "*" if subset == "all" and key[:2] in starred else ""
            start = [row_label(result, star), result.checkpoint, f"{result.n:,}"]
            if result.metric == "accuracy":
                accuracies.append(
                    [*start, *figures(result), cell(results.get((*key[:-1], "ece")), scored=result.n, labelled=True)]
                )
            elif result.metric not in CALIBRATION:
                further.append([*start, result.metric, *figures(result)])
        if subset == "all":
            accuracies += [[*pair, "", NOT_JUDGED, *("" for _ in columns), ""] for pair in _unjudged(report, suite)]
        if accuracies:
            yield Heading(f"{subset.capitalize()} items", 3)
            yield Table(["benchmark", "checkpoint", "n", "accuracy", *columns, "ECE"], accuracies)
        if further:
            yield Table(["benchmark", "checkpoint", "n", "metric", "value", *columns], further)


def calibration(report: Report) -> Iterator[Block]:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for result in report.estimates.results:
        if result.subset == "all" and result.metric in CALIBRATION:
            key = task_label(result.benchmark, result.suite), result.checkpoint
            rows.setdefault(key, {})[result.metric] = cell(result)
    if rows:
        yield Heading("Calibration")
        yield (
            f"On all items. Coverage is the most confident {report.method['coverage']:.0%} of them. Each item is "
            f"scaled by a temperature fitted on the other {report.method['folds'] - 1} folds."
        )
        cells = [[*key, *(by_metric.get(metric, "") for metric in CALIBRATION)] for key, by_metric in rows.items()]
        yield Table(["benchmark", "checkpoint", *CALIBRATION.values()], cells)


def breakdowns(report: Report) -> Iterator[Block]:
    tables: dict[str, list[list[str]]] = {}
    for row in sorted(report.estimates.slices, key=lambda row: (row.slice, row.metric)):
        title = f"{row_label(row)}{f' in {row.suite}' if row.suite else ''}, by {row.tag}"
        tables.setdefault(title, []).append(
            [row.slice, row.metric, row.checkpoint, f"{row.n:,}", cell(row, labelled=True)]
        )
    if tables:
        yield Heading("Breakdowns")
        yield from filter(None, [readings.caption_if_written(vars(report)).strip()])
    for title, rows in sorted(tables.items()):
        yield Heading(title, 3)
        yield Table(["slice", "metric", "checkpoint", "n", "value"], rows)


def inference(report: Report, suite: str | None) -> Iterator[Block]:
    yield (
        "Seconds are those of the run that made each prediction. They omit the encoding of images whose features were "
        "reused. Cached predictions cost this run nothing."
    )
    header = ["benchmark", "checkpoint", "answered by", "seconds", "device", "features reused", "cached"]
    yield Table(header, [_cost(run) for run in report.runs if run["suite"] == suite])


def _cost(run: Mapping[str, Any]) -> list[str]:
    seconds = "" if run["seconds"] is None else f"{run['seconds']:,.1f}"
    shares = ("" if run[share] is None else f"{run[share]:.0%}" for share in ("features_reused", "share_cached"))
    return [run["benchmark"], run["checkpoint"], run["answered_by"], seconds, "; ".join(run["devices"]), *shares]


def _caption(report: Report, suite: str | None, *notes: str) -> str:
    units = f"Figures are in percent unless marked as points, with {report.method['level']:.0%} intervals."
    asterisk = [ASTERISK] if _starred(report, suite) else []
    return " ".join([units, *notes, *asterisk]) + readings.caption_if_written(vars(report))


def _starred(report: Report, suite: str | None) -> set[tuple[str, str]]:
    return {(row.benchmark, row.checkpoint) for row in report.overlaps if row.overlap and row.suite == suite}


def _unjudged(report: Report, suite: str | None) -> list[tuple[str, str]]:
    """Return each benchmark and checkpoint that has replies, but no grade from a judge."""
    judged = {row["benchmark"] for row in report.benchmarks if row["judged"]}
    graded = {(row.benchmark, row.checkpoint) for row in report.estimates.results if row.suite == suite and row.judge}
    pairs = [(run["benchmark"], run["checkpoint"]) for run in report.runs if run["suite"] == suite]
    return [pair for pair in pairs if pair[0] in judged and pair not in graded]


def _key(result: Result) -> tuple[str, ...]:
    return result.benchmark, result.checkpoint, result.subset, result.metric
