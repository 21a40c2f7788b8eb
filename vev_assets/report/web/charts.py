"""The numbers that the page's charts are drawn from, within bounds that keep it small."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vev_assets.core.names import n_of, task_label
from vev_assets.report import readings
from vev_assets.report.schema import Comparison, Report
from vev_assets.report.sections import summary

_POINTS = 100  # checkpoints in a chart
_ROUTER_BYTES = 500_000


def training(report: Report) -> dict[str, Any] | None:
    """Return the curves of the ranking and of every metric, or None if no run has two checkpoints."""
    ranking, runs = report.standings.ranking, _runs(report)
    if all(len(steps) < 2 for steps in runs.values()):
        return None
    by_step = all(2 * list(steps.values()).count(None) <= len(steps) for steps in runs.values())
    checkpoints: list[dict[str, Any]] = [
        {"name": name, "run": run, "x": steps[name] if by_step else place, "isBest": name == ranking.best}
        for run, steps in enumerate(runs.values())
        for place, name in _thinned(list(steps), _POINTS // len(runs), ranking.best)
        if steps[name] is not None or not by_step
    ]
    placed = {checkpoint["name"] for checkpoint in checkpoints}
    levels = [name for name in dict.fromkeys([report.baseline, ranking.best]) if name and name not in placed]
    checkpoints += [{"name": name, "run": None} for name in levels]
    places = {checkpoint["name"]: place for place, checkpoint in enumerate(checkpoints)}
    curves = {"ranked": _ranked(report, places), "panels": _panels(report, places)}
    return {"checkpoints": checkpoints, "runs": list(runs), "byStep": by_step, **curves}


def _runs(report: Report) -> dict[str, dict[str, int | None]]:
    """Return each run's checkpoints with their steps, from the first. The ranking knows their short names."""
    ranked, rows = {row.checkpoint: row for row in report.standings.ranking.overall}, report.runs
    titles = {row["series"]: ranked[row["checkpoint"]].run for row in rows if row["checkpoint"] in ranked}
    runs = dict[str, dict[str, int | None]]()
    for row in rows:
        name, series = row["checkpoint"], row["series"]
        if run := ranked[name].run if name in ranked else series and (titles.get(series) or series):
            runs.setdefault(run, {})[name] = ranked[name].step if name in ranked else row["step"]
    return dict(sorted(runs.items()))


def _thinned(names: Sequence[str], most: int, best: str | None) -> list[tuple[int, str]]:
    """Number a run's checkpoints from 1. Of very many, keep an even choice, with both ends and the best."""
    every = math.ceil(len(names) / max(most, 2))
    return [(at + 1, name) for at, name in enumerate(names) if at % every == 0 or name in (names[-1], best)]


def _ranked(report: Report, places: Mapping[str, int]) -> list[dict[str, Any]]:
    """Return the leaderboard's columns, of which the mean is the first."""
    ranking, curves = report.standings.ranking, dict[str, dict[str, Any]]()
    for row in (row for row in ranking.standings if row.checkpoint in places):
        curve = curves.setdefault(row.label, {"title": row.label, "detail": row.metric, "rows": []})
        curve["rows"].append([places[row.checkpoint], *_scaled("rate", row.value, row.low, row.high)])
    if not curves:
        return []
    for label, name, figures, sample in _beaten(report):
        if name in places:
            curves[label]["rows"].append([places[name], *_scaled("rate", *figures), sample])
    (mean, *by_task), name = curves.values(), summary.score_name(ranking)
    detail = ", ".join(filter(None, ["in percent", ranking.sample])) + (
        "; hollow points are on fewer items" if ranking.beaten else ""
    )
    return [mean | {"title": name[0].upper() + name[1:], "detail": detail}, *(by_task if by_task[1:] else [])]


def _beaten(report: Report) -> Iterator[tuple[str, str, Sequence[float | None], str]]:
    """Yield the figures, on their own items, of those who left the ranking. A curve without them would hide a fall."""
    ranking = report.standings.ranking
    mean, *columns = {row.label: row for row in ranking.standings}.values()
    own = {
        (row.checkpoint, row.benchmark, row.suite, row.metric): row  # The clean figure replaces that on all items.
        for subset in ("all", "clean")
        for row in report.estimates.results
        if row.subset == subset and row.checkpoint in ranking.beaten
    }
    for name in ranking.beaten:
        found = [
            (column, row)
            for column in columns
            if (row := own.get((name, column.benchmark, column.suite, column.metric)))
        ]
        for column, row in found:
            yield column.label, name, (row.value, row.low, row.high), n_of(row.items, row.total)
        if len(found) == len(columns):
            value = sum(column.weight * row.value for column, row in found)
            reach = math.hypot(*(column.weight * ((row.high or 1) - (row.low or 0)) / 2 for column, row in found))
            sample = n_of(sum(row.items for _, row in found), sum(row.total for _, row in found))
            yield mean.label, name, (value, max(0, value - reach), min(1, value + reach)), sample


def _panels(report: Report, places: Mapping[str, int]) -> list[dict[str, Any]]:
    """Return each benchmark's points, by metric and by subset."""
    panels = dict[tuple[str, str | None], dict[str, Any]]()
    others = readings.differing(report.estimates.results, report.method).values()
    differs = {(row.benchmark, row.metric) for row in others}
    for row in (row for row in report.estimates.results if row.checkpoint in places):
        if readings.is_of_one_reading(row.metric) and (row.benchmark, row.metric) not in differs:
            continue
        subsets = panels.setdefault((row.benchmark, row.suite), {}).setdefault(row.metric, {})
        sample = [n_of(row.items, row.total)] if row.is_stopped else []
        point = [places[row.checkpoint], *_scaled(row.unit, row.value, row.low, row.high), *sample]
        subsets.setdefault(row.subset, []).append(point)
    headlines = {(row["benchmark"], row["suite"]): row["headline"] for row in report.benchmarks}

    def headline(key: tuple[str, str | None]) -> Any:
        return headlines[key] if headlines.get(key) in panels[key] else next(iter(panels[key]))

    return [{"label": task_label(*key), "headline": headline(key), "metrics": panels[key]} for key in panels]


def reach(comparisons: Sequence[Comparison], unit: str) -> float:
    """Return how far from zero the forest plots of a unit must reach, so that all of them share one scale."""
    rows = [row for comparison in comparisons for row in comparison.verdicts if row.unit == unit]
    return max(abs(end or 0) for row in rows for end in (row.difference, row.low, row.high)) or 1.0


def routers(report: Report) -> tuple[list[dict[str, Any]], int]:
    """Return as many router tables as fit, starting with the newest checkpoint's, and how many there are."""
    layers = dict[str, list[dict[str, Any]]]()
    for row in sorted(report.router_statistics, key=lambda row: report.newest.index(row["checkpoint"])):
        layers.setdefault(f"{row['checkpoint']} on {task_label(row['benchmark'], row['suite'])}", []).append(row)
    shown, room = list[dict[str, Any]](), _ROUTER_BYTES
    for label, rows in layers.items():
        numeric = [name for name, value in rows[0].items() if not isinstance(value, str)]
        columns = {name: _rounded([row[name] for row in rows]) for name in numeric}
        if (room := room - len(json.dumps(columns))) < 0 and shown:
            break
        shown.append({"label": label, **columns})
    return shown, len(layers)


def _scaled(unit: str, *numbers: float | None) -> list[float | None]:
    scale, places = (100, 1) if unit in ("rate", "error") else (1, 3)
    return [
        None if number is None or not math.isfinite(number) else round(scale * number, places) for number in numbers
    ]


def _rounded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_rounded, value))
    return float(f"{value:.3g}") if isinstance(value, float) else value
