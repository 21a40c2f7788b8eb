"""The partitions, which follow vev.toml."""

from typing import Any

import dagster as dg

from vev_assets.pipeline.plan import Plan
from vev_assets.pipeline.results import CELL_TABLES
from vev_assets.pipeline.scores.variants import VARIANTS

BENCHMARKS = dg.DynamicPartitionsDefinition(name="benchmark")
CHECKPOINTS = dg.DynamicPartitionsDefinition(name="checkpoint")
CORPORA = dg.DynamicPartitionsDefinition(name="corpus")
GRID = dg.MultiPartitionsDefinition({"benchmark": BENCHMARKS, "checkpoint": CHECKPOINTS})


def partitions_of(asset: str) -> dg.PartitionsDefinition[Any]:
    if asset in (table.asset for table in (*CELL_TABLES, VARIANTS)):
        return GRID
    return CORPORA if asset == "training_index" else BENCHMARKS


def cell_key(benchmark: str, checkpoint: str) -> str:
    return dg.MultiPartitionKey({"benchmark": benchmark, "checkpoint": checkpoint})


def sync_partitions(instance: dg.DagsterInstance, plan: Plan) -> None:
    """Make Dagster's partitions those of the plan. A removed one keeps its history, in case it comes back."""
    for name, keys in (("benchmark", plan.benchmarks), ("checkpoint", plan.checkpoints), ("corpus", plan.corpora)):
        known = instance.get_dynamic_partitions(name)
        if new := [key for key in keys if key not in known]:
            instance.add_dynamic_partitions(name, new)
        for key in set(known) - set(keys):
            instance.delete_dynamic_partition(name, key)
