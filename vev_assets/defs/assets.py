"""The assets before `report`. Each asks the runner for its partitions, which also builds the upstreams they lack."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dagster as dg
from dagster import AssetExecutionContext

from vev_assets.core.errors import Failure
from vev_assets.core.hashing import digest
from vev_assets.defs.events import AssetPartition, Lineage, merge_checks
from vev_assets.defs.partitions import GRID, partitions_of
from vev_assets.defs.resources import RunParam, failure
from vev_assets.pipeline.items.checks import ITEM_CHECKS, RAW_CHECKS
from vev_assets.pipeline.outputs.database import publish
from vev_assets.pipeline.runner.selection import UPSTREAMS, Selection
from vev_assets.pipeline.runner.update import update

_ONE_RUN = dg.BackfillPolicy.single_run()


def _asset(
    name: str, description: str, kinds: set[str], checks: Mapping[str, str] | None = None, pool: str | None = "gpu"
) -> dg.AssetsDefinition:
    """Define an asset. Its checks are partitioned, or one benchmark's pass would hide another's failure."""
    partitions = partitions_of(name)
    mappings = {"training_index": dg.AllPartitionMapping()}

    @dg.asset(
        name=name,
        description=description,
        deps=[dg.AssetDep(upstream, partition_mapping=mappings.get(upstream)) for upstream in UPSTREAMS[name]],
        partitions_def=partitions,
        backfill_policy=_ONE_RUN,
        kinds=kinds,
        pool=pool,
        check_specs=[
            dg.AssetCheckSpec(check, asset=name, description=text, partitions_def=partitions)
            for check, text in (checks or {}).items()
        ],
    )
    def materialize(context: AssetExecutionContext, run: RunParam) -> Any:
        with run.step(context.op_execution_context) as (run_context, lineage):
            selection = _selection(name, context.partition_keys)
            if name == "variants":
                selection = replace(selection, sample=run_context.settings.diagnose.items)
            failures = update(run_context, selection).results.failures_of(selection.assets)
            run.release()
            publish(run_context)
            built = lineage.take(name)
        if built and not any(partition.has_failed for partition in built) and len(built) == len(context.partition_keys):
            yield _result(context, lineage, built)
        else:  # Dagster shows those of the asked partitions as failed that have no materialization.
            for partition in (partition for partition in built if not partition.has_failed):
                lineage.log_materialization(partition)
            failures = failures or [Failure(name, "A checkpoint cannot run this benchmark. `vev status` says why.")]
        if failures:
            raise failure(f"{name} is incomplete:", failures)

    return materialize


def _selection(asset: str, keys: Sequence[str]) -> Selection:
    if asset == "training_index":
        return Selection((asset,), corpora=tuple(keys))
    if partitions_of(asset) is not GRID:
        return Selection((asset,), benchmarks=tuple(keys))
    cells = [GRID.get_partition_key_from_str(key).keys_by_dimension for key in keys]
    benchmarks, checkpoints = (
        tuple(dict.fromkeys(cell[axis] for cell in cells)) for axis in ("benchmark", "checkpoint")
    )
    return Selection((asset,), benchmarks, checkpoints)


def _result(
    context: AssetExecutionContext, lineage: Lineage, built: Sequence[AssetPartition]
) -> dg.MaterializeResult[None]:
    for partition in built:
        context.add_asset_metadata(partition.metadata, partition_key=partition.key)
        if not context.has_partition_key:  # A range's own check results belong to no partition.
            lineage.log_checks(partition)
    version = built[0].version if len(built) == 1 else digest([partition.version for partition in built])
    return dg.MaterializeResult(
        data_version=dg.DataVersion(version),
        check_results=[
            dg.AssetCheckResult(check_name=check.name, passed=check.passed, description=check.description)
            for check in merge_checks([check for partition in built for check in partition.checks])
        ],
    )


ASSETS = [
    _asset(
        "raw_benchmarks",
        "Every row of a benchmark as downloaded or as found in its local copy, with its images stored by content.",
        {"huggingface"},
        RAW_CHECKS,
        pool=None,
    ),
    _asset(
        "items",
        "One row for each question that will be asked: typed, filtered by its suite's protocol, and sampled.",
        {"polars", "duckdb"},
        ITEM_CHECKS,
        pool=None,
    ),
    _asset(
        "training_index",
        "A file with each training image's digest, average hash and embedding; and one row that counts them.",
        {"sqlite", "pytorch"},
    ),
    _asset(
        "contamination_flags",
        "One row for each item's image, corpus and rule that finds it there, with the matching training image.",
        {"polars", "duckdb"},
    ),
    _asset(
        "predictions",
        "One row for each item and checkpoint: the candidates' logits and their share of the probability, or a reply.",
        {"pytorch", "duckdb"},
    ),
    _asset(
        "scores",
        "One row for each item and checkpoint: the answer given, its confidence, and whether it is right.",
        {"duckdb"},
    ),
    _asset(
        "router_statistics",
        "One row for each layer of a mixture of experts: routing variance, tail tokens and expert load.",
        {"pytorch", "duckdb"},
    ),
    _asset(
        "variants",
        "One row for each way of asking a sampled item: as it is, without its image, and with its options rotated.",
        {"pytorch", "duckdb"},
    ),
]
