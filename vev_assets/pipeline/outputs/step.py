"""The `report` step gathers the figures and their provenance, and writes the files."""

import importlib.metadata
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import vev_assets
from vev_assets.config.home import Home
from vev_assets.config.prompting import choose_prompting
from vev_assets.core.hashing import digest
from vev_assets.core.work import Work
from vev_assets.pipeline.analysis.contamination import RULES, all_overlaps, contamination_file, partly_searched
from vev_assets.pipeline.analysis.controls import answer_shares, with_controls
from vev_assets.pipeline.analysis.diagnoses import diagnose
from vev_assets.pipeline.analysis.doubts import all_warnings
from vev_assets.pipeline.analysis.estimates import compute_estimates
from vev_assets.pipeline.analysis.examples import examples
from vev_assets.pipeline.analysis.held_out import all_held_out
from vev_assets.pipeline.analysis.newest import find_newest
from vev_assets.pipeline.analysis.standings import load_standings
from vev_assets.pipeline.analysis.verdicts import all_comparisons
from vev_assets.pipeline.context import RunContext
from vev_assets.pipeline.outputs.database import REPORT_TABLES, publish
from vev_assets.pipeline.outputs.predictions_jsonl import write_item_lines
from vev_assets.pipeline.plan import Plan, Task, with_prompting
from vev_assets.pipeline.predictions.backends import backend_class
from vev_assets.pipeline.predictions.router_statistics import ROUTING
from vev_assets.pipeline.results import Cell, Evaluation, Results
from vev_assets.report.document import ON_A_PAGE
from vev_assets.report.files import write_files
from vev_assets.report.schema import Comparison, Difference, Estimates, Report, Verdict
from vev_assets.stats.bootstrap import DRAWS
from vev_assets.stats.calibration import ECE_BINS
from vev_assets.stats.intervals import LEVEL
from vev_assets.stats.permutation import SWAPS
from vev_assets.stats.probabilities import FOLDS
from vev_assets.stats.readings import OFFICIAL, READ
from vev_assets.stats.routing import MEASURED
from vev_assets.stats.verdict import LEAST_COVERAGE, POWER
from vev_assets.store.partitions import Partition
from vev_assets.suites import AVERAGE


@dataclass(frozen=True)
class RunResult:
    results: Results
    report: Report | None = None  # if the run was to write one


def write_report(context: RunContext, results: Results, attempted: Sequence[Evaluation]) -> RunResult:
    """Write the files and vev.duckdb. `attempted` also has the checkpoints that were deleted during the run."""
    plan, prepared, evaluations, home = results.plan, results.prepared, results.evaluations, context.home
    (estimates, version), ranked = compute_estimates(results), load_standings(results)
    comparisons = all_comparisons(results, ranked.best_before)
    newest = list(dict.fromkeys([*plan.registry.newest_first(), *reversed(plan.checkpoints)]))
    recent = dict.fromkeys([plan.baseline, *newest[:ON_A_PAGE]])
    report = Report(
        baseline=plan.baseline,
        newest=[name for name in newest if evaluations[name].cells],
        **vars(find_newest(plan, evaluations)),
        estimates=_use_verdict_intervals(estimates, comparisons),
        comparisons=comparisons,
        overlaps=list(all_overlaps(results)),
        held_out=list(all_held_out(results)),
        router_statistics=[row for name in recent for row in _router_rows(results, evaluations[name])],
        work=sum((evaluation.work for evaluation in attempted), Work()),
        notices=list(dict.fromkeys(line for task in plan.tasks for line in (task.benchmark.notice or "").splitlines())),
        warnings=all_warnings(results),
        failures=[*prepared.failures, *(failure for evaluation in attempted for failure in evaluation.all_failures)],
        benchmarks=[_describe_benchmark(results, task) for task in prepared.tasks],
        suites=list(_describe_suites(plan)),
        runs=[run for evaluation in evaluations.values() for run in _describe_runs(results, evaluation)],
        method=_describe_method(results),
        standings=ranked.standings,
        diagnoses=[row for evaluation in evaluations.values() for row in diagnose(results, evaluation)],
        answers=list(answer_shares(results, list(evaluations.values()))),
    )
    in_view = {*report.judged, *(pair.checkpoint for pair in report.on_the_newest)}
    comparisons = [with_controls(results, pair) if pair.checkpoint in in_view else pair for pair in comparisons]
    report = replace(report, comparisons=comparisons)
    other_rows = [
        *map(vars, [*report.overlaps, *report.held_out, *report.diagnoses, *report.answers]),
        *report.control_rows,
    ]
    inputs = digest(version, report.verdict_rows, report.standings.tables, other_rows)

    def build(name: str) -> Partition[str]:
        return Partition(name, report.frame(name))

    tables = {
        table.name: results.tables.get(table, (), inputs, partial(build, table.name)).frame for table in REPORT_TABLES
    }
    write_item_lines(home, results)
    publish(context, results)
    shown = examples(results, report, _training_places(home, results))
    write_files(home.reports, report, tables, contamination_file(results), shown)
    return RunResult(results, report)


def _training_places(home: Home, results: Results) -> list[str]:
    """Return the folders and files where the corpora lie, whether or not they could be read."""
    named = [place for corpus in results.plan.corpora.values() for place in (corpus.path, corpus.images) if place]
    places = [*map(home.locate, named), *(corpus.root for corpus in results.findings.corpora.values())]
    return sorted({str(place) for place in places if place.name})


def _use_verdict_intervals(estimates: Estimates, comparisons: Sequence[Comparison]) -> Estimates:
    """Give each difference that has a verdict the verdict's interval, so that every table shows the same."""

    def key(checkpoint: str, against: str, row: Verdict | Difference, value: float) -> Hashable:
        return checkpoint, against, row.benchmark, row.suite, row.n, round(value, 12)

    decided = {
        key(comparison.checkpoint, comparison.against, verdict, verdict.difference): verdict
        for comparison in comparisons
        for verdict in comparison.verdicts
        if comparison.is_baseline and verdict.difference is not None
    }

    def as_decided(row: Difference) -> Difference:
        verdict = decided.get(key(row.checkpoint, row.baseline, row, row.value))
        is_its_metric = verdict and verdict.metric == row.metric.removeprefix(OFFICIAL).removeprefix(READ)
        return replace(row, low=verdict.low, high=verdict.high) if verdict and is_its_metric else row

    return replace(estimates, differences=list(map(as_decided, estimates.differences)))


def _describe_benchmark(results: Results, task: Task) -> dict[str, Any]:
    classes, source = task.benchmark.classes, results.prepared.raw[task.name].to_json()
    about = {
        "headline": task.metrics[0].name,
        "judged": task.metrics[0].judged,
        "judged_metrics": [metric.name for metric in task.metrics if metric.judged],
        "domains": classes and classes.domains,
    }
    return {**task.key._asdict(), **task.protocol, **about, "source": source, **vars(results.items(task).meta)}


def _describe_suites(plan: Plan) -> Iterator[dict[str, Any]]:
    for suite in {task.suite_name: task.suite for task in plan.tasks if task.suite and task.suite.tabled}.values():
        tasks = [task for task in plan.tasks if task.suite is suite]
        lines = [
            [task.name, metric] for task in tasks for metric in (task.metrics[0].name, *task.member.beside_headline)
        ]
        if averaged := [index for index, (name, _) in enumerate(lines) if name in suite.averaged]:
            lines.insert(averaged[-1] + 1, [AVERAGE, AVERAGE])
        left_out = [member.benchmark for member in suite.members if member not in [task.member for task in tasks]]
        layout = {"lines": lines, "row_for_each_checkpoint": suite.row_for_each_checkpoint}
        yield {"suite": suite.name, **layout, "averaged": suite.averaged, "not_requested": left_out}


def _describe_runs(results: Results, evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    """Yield the rows of `runs`: the fields of a cell's two summaries, and those that are added here."""
    name, checkpoint = evaluation.checkpoint, results.plan.checkpoints[evaluation.checkpoint]
    for task in results.tasks_of(evaluation):
        cell, held_out = evaluation.cells[task.key], results.plan.held_out(name, task)
        provenance = cell.predictions.provenance
        capabilities = backend_class(provenance).capabilities
        asked = cell.predictions.rows - cell.predictions.unasked if capabilities.answers_requests else 0
        yield {
            **task.key._asdict(),
            "checkpoint": name,
            **cell.predictions.to_json(),
            **{field: value for field, value in vars(cell.scores).items() if field != "answers"},
            "max_new_tokens": _reply_budget(results.plan, task, name, cell),
            "router": cell.router,
            "step": provenance.step if checkpoint.step is None else checkpoint.step,
            "series": checkpoint.series or None,
            "run": results.plan.registry.run_names.get(checkpoint.series),
            "kept": checkpoint.results_only,
            "contamination_checked": results.findings.is_checked(checkpoint.settings.trained_on, [task]),
            "training_seconds": checkpoint.settings.training_seconds or provenance.training_seconds,
            "share_cached": 1 - evaluation.computed.get(task.key, 0) / asked if asked else None,
            "held_out": held_out,
            "zero_shot": bool(task.benchmark.classes and capabilities.is_zero_shot and not held_out),
        }


def _reply_budget(plan: Plan, task: Task, name: str, cell: Cell) -> int:
    """Return the most tokens that this checkpoint may write, which its own settings can make other than the task's."""
    model, always_thinks = plan.checkpoints[name].settings, bool(cell.predictions.prompting.get("always_thinks"))
    prompting = replace(choose_prompting(plan.settings, task.name, model), always_thinks=always_thinks)
    return with_prompting(task, plan.settings, model, prompting).max_new_tokens


def _router_rows(results: Results, evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    for key, cell in evaluation.cells.items():
        for row in cell.frame(results.tables, ROUTING).iter_rows(named=True) if cell.router == MEASURED else ():
            yield {**key._asdict(), "checkpoint": evaluation.checkpoint, **row}


def _describe_method(results: Results) -> dict[str, Any]:
    run = results.plan.settings.run
    return {
        "reading": run.reading,
        "level": LEVEL,
        "draws": DRAWS,
        "swaps": SWAPS,
        "power": POWER,
        "least_coverage": LEAST_COVERAGE,
        "seed": run.seed,
        "ece_bins": ECE_BINS,
        "coverage": run.coverage,
        "folds": FOLDS,
        "contamination_rules": RULES,
        "hash_only": [name for name, corpus in results.findings.corpora.items() if corpus.counts.meta.hash_only],
        "partly_searched": partly_searched(results),
        "versions": {"vev": vev_assets.__version__}
        | {name: importlib.metadata.version(name) for name in ("torch", "transformers")},
    }
