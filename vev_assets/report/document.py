"""Puts the report's sections in order, for report.md and for the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vev_assets.core.names import counted, task_label
from vev_assets.report.blocks import Block, Bullets, Heading, titled_list
from vev_assets.report.examples import Examples
from vev_assets.report.gate import gate_of, gate_on
from vev_assets.report.schema import STOPPED_EARLY, UNCHECKED, Comparison, Estimates, Report
from vev_assets.report.sections import (
    answers,
    contamination,
    controls,
    diagnoses,
    domains,
    formats,
    items,
    leaderboard,
    provenance,
    results,
    router_statistics,
    runs,
    summary,
    verdicts,
)

_IN_A_TERMINAL, ON_A_PAGE = 2, 8  # checkpoints whose figures are shown, besides the baseline and the best
_LEADERS = 10


def terminal(report: Report) -> list[Block]:
    """Return what `vev run` prints. It closes with the answer again, since the start may have scrolled away."""
    shown, newest = newest_only(report, _IN_A_TERMINAL), report.on_the_newest
    on_the_newest: list[Block] = [Heading("Verdicts"), verdicts.overview(newest)]
    return [
        *_incomplete(report),
        *summary.section(report),
        *leaderboard.section(report, _LEADERS),
        *(on_the_newest if newest else []),
        *_tables(shown, report, in_brief=True),
        *_warnings(shown, report),
        Heading("In short"),
        summary.headline(report),
        *([summary.about_the_newest(report)] if newest and summary.has_best(report) else []),
    ]


def announcement(report: Report, evaluated: Sequence[str]) -> list[Block]:
    """Return what the sensor prints on these checkpoints, and on any that now has one of them before it."""
    following = [pair.checkpoint for pair in report.comparisons if pair.is_previous and pair.against in evaluated]
    comparisons = [pair for pair in report.comparisons if pair.checkpoint in (*evaluated, *following)]
    closing = titled_list("The check not_worse does not pass:", gate_of(report).outcome()[1])
    return [*verdicts.warnings(comparisons), Bullets(verdicts.lines(comparisons)), *closing] if comparisons else []


def headlines(report: Report) -> dict[str, float]:
    """Return the newest checkpoint's step and headline figures, scaled as in the tables."""
    newest = next((pair.checkpoint for pair in report.on_the_newest), report.baseline)
    headline_of = {(row["benchmark"], row["suite"]): row["headline"] for row in report.benchmarks}
    figures = dict[str, float]()
    for row in (row for row in report.estimates.results if (row.checkpoint, row.subset) == (newest, "all")):
        if headline_of.setdefault((row.benchmark, row.suite), row.metric) == row.metric:  # an average names no headline
            scale = 1 if row.unit == "points" else 100
            sample = f", {STOPPED_EARLY}" if row.is_stopped else ""
            figures[f"{task_label(row.benchmark, row.suite)}: {row.metric}{sample}"] = round(scale * row.value, 3)
    step = next((run["step"] for run in report.runs if run["checkpoint"] == newest), None)
    return figures if step is None else figures | {"step": step}


def page(report: Report, examples: Examples) -> list[Block]:
    shown = newest_only(report, ON_A_PAGE)
    return [
        Heading("vev report", 1),
        *_incomplete(report),
        *summary.section(report),
        *_warnings(shown, report),
        *leaderboard.section(report, _LEADERS),
        *runs.section(report),
        *runs.recipe_section(report),
        *_differences(report.on_the_newest),
        *controls.section(report.on_the_newest),
        *(items.section(examples)),
        *_overview(report),
        *_tables(shown, report),
        *answers.section(shown.answers),
        *titled_list(Heading("Failures"), list(map(str, report.failures))),
        *results.calibration(shown),
        *results.breakdowns(shown),
        *router_statistics.section(newest_only(report, 1)),
        Heading("Provenance"),
        *provenance.sources(shown),
        *provenance.cues_and_judges(shown),
        provenance.method_notes(shown),
    ]


def gate_warnings(report: Report) -> list[str]:
    """Return what keeps the gate from passing, and those of its doubts that the report's warnings lack.

    The report names all checkpoints that were not checked for contamination in one warning of its own.
    """
    gate = gate_on(report.on_the_judged, report.obstacles)
    return _not_yet_said(report, [*gate.worse, *gate.obstacles, *verdicts.warning_lines(report.on_the_judged)])


def standings_warnings(report: Report) -> list[str]:
    return _not_yet_said(report, summary.warnings(report))


def _not_yet_said(report: Report, texts: Sequence[str]) -> list[str]:
    return [text for text in dict.fromkeys(texts) if text not in report.warnings and UNCHECKED not in text]


def newest_only(report: Report, count: int) -> Report:
    """Return the report with the figures of the baseline, the best, and `count` other checkpoints from the newest."""
    names = {
        report.baseline,
        report.standings.ranking.best,
        *[name for name in report.newest if name != report.baseline][:count],
    }
    tables = {table: [row for row in rows if row.checkpoint in names] for table, rows in vars(report.estimates).items()}
    return replace(
        report,
        newest=[name for name in report.newest if name in names],
        estimates=Estimates(**tables),
        comparisons=[row for row in report.comparisons if row.checkpoint in names],
        answers=[row for row in report.answers if row.checkpoint in names],
        overlaps=[row for row in report.overlaps if row.checkpoint in names],
        router_statistics=[row for row in report.router_statistics if row["checkpoint"] in names],
        diagnoses=[row for row in report.diagnoses if row.checkpoint in names],
        runs=[run for run in report.runs if run["checkpoint"] in names],
    )


def _incomplete(report: Report) -> list[Block]:
    count = len(report.failures)
    return [f"This run is incomplete: see the {counted(count, 'failure')} below."] if count else []


def _differences(comparisons: Sequence[Comparison]) -> Iterator[Block]:
    if comparisons:
        yield from (Heading("Verdicts"), verdicts.LEGEND)
    for comparison in comparisons:
        yield Heading(f"{comparison.checkpoint} against {comparison.against}", 3)
        yield from verdicts.details(comparison)


def _overview(report: Report) -> Iterator[Block]:
    if len(report.comparisons) > len(report.on_the_newest):
        yield Heading("Every checkpoint, overall", 3)
        yield verdicts.overview(report.comparisons)


def _warnings(shown: Report, whole: Report) -> Iterator[Block]:
    texts = [*gate_warnings(whole), *shown.warnings, *standings_warnings(whole)]
    yield from shown.notices
    yield from titled_list(Heading("Warnings"), list(dict.fromkeys(texts)))


def _tables(shown: Report, whole: Report, *, in_brief: bool = False) -> Iterator[Block]:
    if len(shown.newest) < len(whole.newest):
        yield f"The tables show {len(shown.newest)} of {len(whole.newest):,} checkpoints. report.json has all."
    for suite in results.suites_of(shown):
        yield Heading(f"Suite {suite}" if suite else "Benchmarks")
        if layout := next((row for row in shown.suites if row["suite"] == suite), None):
            yield from results.headline_table(shown, layout)
        if not (layout and in_brief):
            yield from results.by_subset(shown, suite)
        if layout or not in_brief:
            yield from (Heading("Inference", 3), *results.inference(shown, suite))
    yield from domains.section(shown)
    yield from formats.section(shown)
    yield from diagnoses.section(shown.diagnoses)
    yield from contamination.section(shown)
