"""The `report` asset, whose ops are the runner's three stages.

Dagster cannot select `report` with its upstreams, since they have different partitions. So its own steps bring them
up to date, a checkpoint at a time, and log what they built. Fingerprints decide what is stale.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import dagster as dg
from dagster import OpExecutionContext

from vev_assets.core.names import counted
from vev_assets.defs.cluster.worker_state import WORKER_STATE, capture_run_output
from vev_assets.defs.events import materialized
from vev_assets.defs.partitions import cell_key, sync_partitions
from vev_assets.defs.resources import RunParam, failure
from vev_assets.pipeline.context import RunContext, RunSnapshot
from vev_assets.pipeline.results import CELL_TABLES, Evaluation
from vev_assets.pipeline.runner.chunks import (
    ChunkResult,
    RequestChunk,
    answer_chunk,
    split_into_chunks,
    sum_by_checkpoint,
)
from vev_assets.pipeline.runner.evaluate import evaluate, load_if_fresh
from vev_assets.pipeline.runner.prepare import prepare
from vev_assets.pipeline.runner.quick import evaluate_quickly, quick_checkpoints
from vev_assets.pipeline.runner.selection import EVERYTHING, UPSTREAMS
from vev_assets.pipeline.runner.update import running_order, start, write_outputs
from vev_assets.report.blocks import Bullets, as_markdown, as_text
from vev_assets.report.document import announcement, headlines, terminal
from vev_assets.report.files import FILES
from vev_assets.report.gate import Outcome, gate_of
from vev_assets.report.schema import Report
from vev_assets.report.sections import verdicts

_UPSTREAM = UPSTREAMS["report"]
_NOT_WORSE = dg.AssetCheckSpec(
    "not_worse",
    asset="report",
    description="Each run's newest save can be judged, and is nowhere worse than the previous one or the baseline.",
)


@dg.op(
    ins=dict.fromkeys(_UPSTREAM, dg.In(dg.Nothing)),
    out={"snapshot": dg.Out(RunSnapshot), "stale": dg.Out(list), "chunks": dg.DynamicOut(RequestChunk)},
)
def catch_up(context: OpExecutionContext, run: RunParam) -> Iterator[dg.Output[Any] | dg.DynamicOutput[RequestChunk]]:
    """Build every stale table that needs no model. With workers, divide the stale checkpoints' requests into chunks."""
    stale, assigned, numbers = list[ChunkResult](), dict[str, set[str]](), itertools.count()
    with run.step(context) as (run_context, _):
        start(run_context)
        in_full = [name for name in run_context.plan.checkpoints if not run_context.plan.is_quick(name)]
        for name in running_order(run_context, _stale_or_unlogged(context.instance, run_context, in_full)):
            chunks, probed = split_into_chunks(run_context, name, assigned)
            stale.append(probed)
            yield from (dg.DynamicOutput(chunk, f"chunk_{next(numbers):06}", "chunks") for chunk in chunks)
    yield dg.Output(run_context.snapshot, "snapshot")
    yield dg.Output(stale, "stale")


@dg.op(pool="gpu")
def predict(context: OpExecutionContext, run: RunParam, snapshot: RunSnapshot, chunk: RequestChunk) -> ChunkResult:
    """With workers, answer one chunk of a checkpoint's requests into the prediction cache."""
    with run.step(context, snapshot) as (run_context, _):
        result = answer_chunk(run_context, chunk)
    if result.is_stuck and (worker := WORKER_STATE.get()):
        worker.back_off()
    return result


@dg.op(out=dg.DynamicOut(ChunkResult))
def gather(stale: list[ChunkResult], chunks: list[ChunkResult]) -> Iterator[dg.DynamicOutput[ChunkResult]]:
    """Wait for any chunks, and fan out over the stale checkpoints. Steps run in the order of their keys."""
    for index, ahead in enumerate(sum_by_checkpoint([*stale, *chunks])):
        yield dg.DynamicOutput(ahead, mapping_key=f"{index:04}_{re.sub('[^A-Za-z0-9]+', '_', ahead.checkpoint)[-60:]}")


@dg.op(name="evaluate", pool="gpu")
def evaluate_one(context: OpExecutionContext, run: RunParam, snapshot: RunSnapshot, ahead: ChunkResult) -> Evaluation:
    """Predict and score one checkpoint on every benchmark. A failure is returned, so that the others go on."""
    with run.step(context, snapshot) as (run_context, _):
        return evaluate(run_context, ahead.checkpoint, ahead=ahead)


@dg.op(name="evaluate_quickly", pool="gpu")
def evaluate_the_rest(
    context: OpExecutionContext, run: RunParam, snapshot: RunSnapshot, evaluations: list[Evaluation]
) -> list[Evaluation]:
    """Under `[watch] quick`, evaluate the watched checkpoints on growing samples, until their verdicts are known."""
    if not snapshot.settings.watch.quick:
        return evaluations
    with run.step(context, snapshot) as (run_context, _):
        due = _stale_or_unlogged(context.instance, run_context, quick_checkpoints(run_context, EVERYTHING))
        done = {evaluation.checkpoint: evaluation for evaluation in evaluations}
        return [*evaluations, *evaluate_quickly(run_context, EVERYTHING, done, due).values()]


@dg.op(out={"result": dg.Out(dg.Nothing), "check": dg.Out(dg.Nothing)})
def render(
    context: OpExecutionContext, run: RunParam, snapshot: RunSnapshot, evaluations: list[Evaluation]
) -> Iterator[dg.Output[None] | dg.AssetCheckResult]:
    """Write the files and vev.duckdb, print the tables, and then fail if anything did."""
    with run.step(context, snapshot) as (run_context, _):
        outputs = write_outputs(run_context, evaluations)
        sync_partitions(context.instance, outputs.results.plan)
    result, home = outputs.report, run.home
    assert result, "the selection is everything"
    paths, shown = [*(home.reports / name for name in FILES), home.database], terminal(result)
    with capture_run_output(home, context.run.run_id):
        if snapshot.from_sensor:  # Its output goes to the terminal of `vev ui`.
            new = [name for name, checkpoint in snapshot.registry.checkpoints.items() if checkpoint.is_new]
            ran = [evaluation.checkpoint for evaluation in evaluations if evaluation.work.requests_run]
            if blocks := announcement(result, [*new, *ran] or result.newest[:1]):
                print(as_text(blocks), flush=True)
        else:
            print("\n" + as_text([*shown, "Written:", Bullets([str(path) for path in paths])]), flush=True)
    incomplete = f"Incomplete, with {counted(len(result.failures), 'failure')}. " if result.failures else ""
    metadata = {
        "verdict": incomplete + verdicts.sentence(result),
        "complete": not result.failures,
        "summary": dg.MetadataValue.md(as_markdown(shown)),
        "page": dg.MetadataValue.path(home.reports / FILES[0]),
        "folder": dg.MetadataValue.path(home.reports),
        **headlines(result),  # These are numbers, which the UI plots over time.
        "dagster/row_count": len(result.estimates.results),
        **asdict(result.work),
    }
    yield dg.Output(None, metadata=metadata)
    yield _check(result)
    if result.failures:
        raise failure("The report is incomplete:", result.failures, metadata)


@dg.graph_asset(
    ins=dict.fromkeys(_UPSTREAM, dg.AssetIn(dagster_type=dg.Nothing)), kinds={"duckdb"}, check_specs=[_NOT_WORSE]
)
def report(scores: None, contamination_flags: None, router_statistics: None, variants: None) -> object:
    """Verdicts, accuracy, calibration and paired differences on all, clean and flagged items, as files in reports/.

    Materializing it brings every missing or stale upstream up to date, with one model load for each checkpoint.
    """
    snapshot, stale, chunks = catch_up(
        scores=scores, contamination_flags=contamination_flags, router_statistics=router_statistics, variants=variants
    )
    answered = gather(stale, chunks.map(lambda chunk: predict(snapshot, chunk)).collect())
    in_full = answered.map(lambda ahead: evaluate_one(snapshot, ahead)).collect()
    written, check = render(snapshot, evaluate_the_rest(snapshot, in_full))
    return {"result": written, _NOT_WORSE.get_python_identifier(): check}


report_job = dg.define_asset_job("report_job", selection=[report], description="Bring everything up to date.")


def _check(result: Report) -> dg.AssetCheckResult:
    judged, (outcome, reasons) = result.on_the_judged, gate_of(result).outcome()
    tables = [
        block
        for comparison in judged
        for block in (f"{comparison.checkpoint} against {comparison.against}:", *verdicts.details(comparison))
    ]
    return dg.AssetCheckResult(
        check_name=_NOT_WORSE.name,
        passed=outcome is Outcome.PASSED,
        severity=dg.AssetCheckSeverity.ERROR if result.judged or result.obstacles else dg.AssetCheckSeverity.WARN,
        description=" ".join([*verdicts.lines(judged), *reasons]),
        metadata={
            "verdicts": dg.MetadataValue.md(as_markdown(tables)),
            "warnings": dg.MetadataValue.md(as_markdown(verdicts.warnings(judged))),
        },
    )


def _stale_or_unlogged(instance: dg.DagsterInstance, context: RunContext, names: Sequence[str]) -> list[str]:
    tasks, is_quick = prepare(context).tasks, context.plan.is_quick
    fresh = {
        name: stored for name in names if (stored := load_if_fresh(context, name, tasks, may_be_stopped=is_quick(name)))
    }
    keys = {name: {cell_key(task.benchmark, name) for task in stored.cells} for name, stored in fresh.items()}
    wanted = [key for cell_keys in keys.values() for key in cell_keys]
    shown = set.intersection(*(materialized(instance, table.name, wanted) for table in CELL_TABLES))
    return [name for name in names if not (name in keys and keys[name] <= shown)]
