"""The report as a person reads it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vev_assets.report.blocks import Block, Bullets, Heading, Table
from vev_assets.report.contents import Report, Result
from vev_assets.report.numbers import n_of, with_interval

_MAIN = ("accuracy", "ece")
_SUBSETS = ("all", "clean", "flagged")


def summary(report: Report) -> list[Block]:
    """The tables, and what should shake one's trust in them."""
    blocks: list[Block] = [*report.notices]
    for suite in dict.fromkeys(result.suite for result in report.figures.results):
        blocks += _suite(report, suite)
    if report.warnings:
        blocks += [Heading("Warnings"), Bullets(report.warnings)]
    return blocks


def page(report: Report) -> list[Block]:
    failures: list[Block] = [Heading("Failures"), Bullets([str(failure) for failure in report.failures])]
    return [
        Heading("vev report", 1),
        *([f"This run is incomplete: see its {len(report.failures):,} failures below."] if report.failures else []),
        *summary(report),
        *(failures if report.failures else []),
        *_slices(report),
        *_provenance(report),
    ]


def _suite(report: Report, suite: str | None) -> Iterator[Block]:
    results = {_key(result): result for result in report.figures.results if result.suite == suite}
    changes = {_key(change): change for change in report.figures.differences if change.suite == suite}
    versus = [f"vs {report.baseline}"] if changes else []

    def change(key: tuple[str, ...]) -> list[str]:
        return [_cell(changes.get(key), signed=True)] if changes else []

    yield Heading(f"Suite {suite}" if suite else "Benchmarks")
    yield (
        f"In percent, with {report.method['level']:.0%} intervals. Differences are paired. "
        f"ECE has {report.method['ece_bins']} equal-width bins."
    )
    for subset in _SUBSETS:
        main, official = [], []
        for key, result in results.items():
            if result.subset != subset:
                continue
            start = [_benchmark(result), result.checkpoint, f"{result.n:,}"]
            if result.metric == "accuracy":
                main.append([*start, _cell(result), *change(key), _cell(results.get((*key[:-1], "ece")))])
            elif result.metric not in _MAIN:
                official.append([*start, result.metric, _cell(result), *change(key)])
        if main:
            yield Heading(f"{subset.capitalize()} items", 3)
            yield Table(["benchmark", "checkpoint", "n", "accuracy", *versus, "ECE"], main)
        if official:
            yield Table(["benchmark", "checkpoint", "n", "official metric", "value", *versus], official)


def _slices(report: Report) -> Iterator[Block]:
    tables: dict[str, list[list[str]]] = {}
    for row in sorted(report.figures.slices, key=lambda row: (row.slice, row.metric)):
        title = f"{_benchmark(row)}{f' in {row.suite}' if row.suite else ''}, by {row.tag}"
        tables.setdefault(title, []).append([row.slice, row.metric, row.checkpoint, f"{row.n:,}", _cell(row)])
    if tables:
        yield Heading("Breakdowns")
    for title, rows in sorted(tables.items()):
        yield Heading(title, 3)
        yield Table(["slice", "metric", "checkpoint", "n", "value"], rows)


def _provenance(report: Report) -> Iterator[Block]:
    method, work = report.method, report.work
    yield Heading("Provenance")
    yield Table(
        ["benchmark", "source", "items", "cap", "dropped"],
        [
            [
                _label(row),
                row["source"].get("path") or f"{row['source']['repo']} at {row['source']['revision']}",
                n_of(row["rows"], row["total"]),
                str(row["max_side"] or "none"),
                "; ".join(f"{reason}: {count:,}" for reason, count in row["drops"].items()) or "none",
            ]
            for row in report.benchmarks
        ],
    )
    yield Table(
        ["checkpoint", "model", "fingerprint", "dtype", "benchmark", "cues", "share on candidates", "image tokens"],
        [
            [
                run["checkpoint"],
                run["model"],
                run["fingerprint"][:12],
                run["dtype"],
                _label(run),
                "; ".join(f"{kind}: {cue['text'] or 'none'}" for kind, cue in run["cues"].items()),
                "" if run["mean_share"] is None else f"{run['mean_share']:.1%}",
                "" if run["max_image_tokens"] is None else f"up to {run['max_image_tokens']:,}",
            ]
            for run in report.runs
        ],
    )
    yield Bullets(
        [
            f"Intervals: {method['draws']:,} bootstrap draws of whole clusters, seed {method['seed']}.",
            f"Flagged: {method['contamination_rule']} of an image that the checkpoint was trained on.",
            f"This run: {work.model_loads} model loads, {work.requests_run:,} requests run in "
            f"{work.inference_seconds:,.0f} s, {work.requests_cached:,} from the cache; "
            f"{work.images_encoded:,} images encoded.",
            f"Versions: {', '.join(f'{name} {version}' for name, version in method['versions'].items())}.",
        ]
    )


def _key(result: Result) -> tuple[str, ...]:
    return result.benchmark, result.checkpoint, result.subset, result.metric


def _label(row: Mapping[str, Any]) -> str:
    return f"{row['benchmark']} ({row['suite']})" if row["suite"] else str(row["benchmark"])


def _benchmark(result: Result) -> str:
    return result.benchmark + (f" ({n_of(result.items, result.total)})" if result.items < result.total else "")


def _cell(result: Result | None, *, signed: bool = False) -> str:
    if result is None:
        return ""
    coverage = f"incomplete: {n_of(result.items - result.unscored, result.items)} scored" if result.unscored else None
    notes: Sequence[str] = [note for note in (coverage, result.note) if note]
    figure = with_interval(result.value, result.low, result.high, result.unit, signed=signed)
    return f"{figure} ({'; '.join(notes)})" if notes else figure
