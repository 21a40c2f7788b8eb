"""The `report` asset, which first brings its upstreams up to date.

Dagster cannot select `report` with its upstreams, since they have different partitions. So its own steps call the
same functions as those assets, grouped by checkpoint, and log what they built. Fingerprints decide what is stale.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

import dagster as dg
from dagster import OpExecutionContext

from vev_assets.defs import built
from vev_assets.defs.assets import WorkspaceParam
from vev_assets.defs.partitions import sync_partitions
from vev_assets.defs.resources import plain_failures
from vev_assets.pipeline import run
from vev_assets.pipeline.locating import running_order
from vev_assets.pipeline.reporting import write_report
from vev_assets.report.blocks import Bullets, as_markdown, as_text
from vev_assets.report.files import FILES
from vev_assets.report.page import summary

_FAILURES_SHOWN = 20
_NOTHING = dg.AssetIn(dagster_type=dg.Nothing)


@dg.op(ins={"scores": dg.In(dg.Nothing), "contamination_flags": dg.In(dg.Nothing)}, out=dg.DynamicOut(str))
def catch_up(context: OpExecutionContext, workspace: WorkspaceParam) -> Iterator[dg.DynamicOutput[str]]:
    """Build every stale table that needs no model, and fan out over the checkpoints."""
    with plain_failures():
        sync_partitions(context.instance, workspace.plan)
        prepared = run.prepare(workspace)
        _log(context, [built.built_index(workspace, corpus) for corpus in prepared.corpora])
        for name in prepared.fetched:
            _log(context, [built.built_raw(workspace, name)])
            if tasks := [task for task in prepared.tasks if task.name == name]:
                _log(context, [built.built_items(workspace, tasks), built.built_flags(workspace, tasks)])
    for index, checkpoint in enumerate(running_order(workspace)):
        # Steps run in the order of these keys.
        yield dg.DynamicOutput(checkpoint, mapping_key=f"checkpoint_{index:04}")


@dg.op(pool="gpu")
def evaluate(context: OpExecutionContext, workspace: WorkspaceParam, checkpoint: str) -> run.Evaluation:
    """Predict and score one checkpoint on every benchmark. A failure is returned, so that the others go on."""
    done = run.evaluate(workspace, checkpoint)
    _log(context, built.built_cells("predictions", checkpoint, done.predictions))
    _log(context, built.built_cells("scores", checkpoint, done.scores))
    return done


@dg.op
def render(workspace: WorkspaceParam, evaluations: list[run.Evaluation]) -> dg.Output[None]:
    """Write the files and vev.duckdb, print the tables, and then fail if anything did."""
    home = workspace.home
    with plain_failures():
        result = write_report(workspace, evaluations)
    paths = [*(home.reports / name for name in FILES), home.database]
    print("\n" + as_text([*summary(result), "Written:", Bullets([str(path) for path in paths])]), flush=True)
    metadata = {
        "summary": dg.MetadataValue.md(as_markdown(summary(result))),
        "folder": dg.MetadataValue.path(home.reports),
        "dagster/row_count": len(result.figures.results),
        **asdict(result.work),
    }
    if failures := result.failures:
        more = [f"and {len(failures) - _FAILURES_SHOWN:,} more, in report.md"] * (len(failures) > _FAILURES_SHOWN)
        listed = Bullets([*map(str, failures[:_FAILURES_SHOWN]), *more])
        raise dg.Failure("\n" + as_text(["The report is incomplete:", listed]), metadata, allow_retries=False)
    return dg.Output(None, metadata=metadata)


@dg.graph_asset(ins={"scores": _NOTHING, "contamination_flags": _NOTHING}, kinds={"duckdb"})
def report(scores: None, contamination_flags: None) -> object:
    """Accuracy, calibration and paired differences on all, clean and flagged items, as files in reports/.

    Materializing it brings every missing or stale upstream up to date, with one model load for each checkpoint.
    """
    return render(catch_up(scores=scores, contamination_flags=contamination_flags).map(evaluate).collect())


def _log(context: OpExecutionContext, partitions: Iterable[built.Built]) -> None:
    """Log each partition and its checks, unless Dagster already knows this version of it."""
    for one in partitions:
        key = dg.AssetKey(one.asset)
        query = dg.AssetRecordsFilter(asset_key=key, asset_partitions=[one.partition])
        last = [record.asset_materialization for record in context.instance.fetch_materializations(query, 1).records]
        if last and last[0] and last[0].metadata.get("version") == dg.MetadataValue.text(one.version):
            continue
        tags = {"dagster/data_version": one.version}
        context.log_event(dg.AssetMaterialization(key, partition=one.partition, metadata=one.metadata, tags=tags))
        one.log_checks(context)
