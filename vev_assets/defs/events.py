"""Tell Dagster of every partition that a step served or failed to build, whichever asset was asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

# No public call marks a partition of another asset as failed. One that was planned in a run that fails is shown so.
from dagster._core.events import AssetMaterializationPlannedData

from vev_assets.core.errors import excerpt
from vev_assets.core.hashing import digest
from vev_assets.core.items import Status
from vev_assets.defs.partitions import cell_key, partitions_of
from vev_assets.pipeline.items.checks import Check, check_items, check_raw
from vev_assets.pipeline.items.raw import RAW
from vev_assets.pipeline.items.step import ITEMS
from vev_assets.pipeline.plan import CellKey, Plan, TaskKey
from vev_assets.pipeline.predictions.router_statistics import ROUTING
from vev_assets.pipeline.predictions.table import PREDICTIONS
from vev_assets.pipeline.scores.table import SCORES
from vev_assets.pipeline.tables import Key, Table, key_columns
from vev_assets.report import blocks
from vev_assets.store.partitions import Partition

_PREVIEW_ROWS, _FAILURES_SHOWN = 5, 20


@dataclass
class AssetPartition:
    """One of Dagster's partitions. A benchmark's holds it once for each suite that runs it."""

    asset: str
    key: str
    versions: dict[Key, str] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    rows: dict[Key, int] = field(default_factory=dict)
    failed: dict[Key, bool] = field(default_factory=dict)

    @property
    def has_failed(self) -> bool:
        return any(self.failed.values())

    @property
    def version(self) -> str:
        return digest(sorted(self.versions.values()))


class Lineage:
    """Listens to the tables during a step, and logs their partitions when the step ends."""

    def __init__(self, step: dg.OpExecutionContext, plan: Plan) -> None:
        self._step, self._plan = step, plan
        self._entries = dict[tuple[str, str], AssetPartition]()

    def served(self, table: Table[Any], key: Key, partition: Partition[Any]) -> None:
        if isinstance(task := key.task if isinstance(key, CellKey) else key, TaskKey) and task.is_variant:
            return  # The asset `variants` stands for a variant's items, predictions and scores.
        entry, frame = self._partition(table, key), partition.frame
        if entry.versions.get(key) == partition.version:  # A quick run serves a new one at each look.
            return
        entry.versions[key], entry.rows[key] = partition.version, len(frame)
        entry.failed[key] = partition.is_provisional and bool(partition.failures)
        benchmark, suite, *_ = *key_columns(key), ""
        prefix = f"{suite}: " if suite and len(self._plan.tasks_of(benchmark)) > 1 else ""
        preview = [
            ["" if cell is None else excerpt(str(cell)) for cell in row] for row in frame.head(_PREVIEW_ROWS).rows()
        ]
        entry.metadata |= {
            "dagster/row_count": sum(entry.rows.values()),
            "dagster/column_schema": dg.TableSchema([dg.TableColumn(n, str(t)) for n, t in frame.schema.items()]),
            "preview": dg.MetadataValue.md(blocks.as_markdown([blocks.Table(frame.columns, preview)])),
            "version": entry.version,
            **{prefix + name: value for name, value in _metadata(table, partition).items()},
        }
        entry.metadata = {name: value for name, value in entry.metadata.items() if value is not None}
        if table is RAW:
            entry.checks += check_raw(partition.meta)
        elif table is ITEMS:
            entry.checks += check_items(next(task for task in self._plan.tasks if task.key == key), partition)

    def failed(self, partitions: Iterable[tuple[Table[Any], Key]]) -> None:
        for table, key in partitions:
            entry = self._partition(table, key)
            entry.failed.setdefault(key, True)

    def take(self, asset: str) -> list[AssetPartition]:
        """Return and forget an asset's partitions, which its own step reports."""
        return [self._entries.pop(key) for key in list(self._entries) if key[0] == asset]

    def log(self) -> None:
        """Log the rest. A partition that Dagster already shows at this version is passed over."""
        for asset in dict.fromkeys(asset for asset, _ in self._entries):
            partitions = self.take(asset)
            shown = materialized(self._step.instance, asset, [partition.key for partition in partitions])
            for partition in partitions:
                if partition.versions and not (partition.key in shown and self._is_known(partition)):
                    self.log_materialization(partition)
                if partition.has_failed:
                    self.log_failure(partition)

    def log_materialization(self, partition: AssetPartition) -> None:
        tags = {"dagster/data_version": partition.version}
        event = dg.AssetMaterialization(
            partition.asset, partition=partition.key, metadata=partition.metadata, tags=tags
        )
        self._step.log_event(event)
        self.log_checks(partition)

    def log_checks(self, partition: AssetPartition) -> None:
        for check in merge_checks(partition.checks):
            evaluation = dg.AssetCheckEvaluation(
                dg.AssetKey(partition.asset),
                check.name,
                check.passed,
                description=check.description,
                partition=partition.key,
            )
            self._step.log_event(evaluation)  # type: ignore[arg-type]  # It is accepted, though not yet annotated.

    def log_failure(self, partition: AssetPartition) -> None:
        step, planned = self._step, AssetMaterializationPlannedData(dg.AssetKey(partition.asset), partition.key)
        event = dg.DagsterEvent.build_asset_materialization_planned_event(step.job_name, step.op.name, planned)
        step.instance.report_dagster_event(event, step.run.run_id)

    def _partition(self, table: Table[Any], key: Key) -> AssetPartition:
        name, *_ = key_columns(key)
        name = cell_key(name, key.checkpoint) if isinstance(key, CellKey) else name
        return self._entries.setdefault((table.asset or "", name), AssetPartition(table.asset or "", name))

    def _is_known(self, partition: AssetPartition) -> bool:
        query = dg.AssetRecordsFilter(asset_key=dg.AssetKey(partition.asset), asset_partitions=[partition.key])
        last = [record.asset_materialization for record in self._step.instance.fetch_materializations(query, 1).records]
        return bool(last and last[0] and last[0].metadata.get("version") == dg.MetadataValue.text(partition.version))


def materialized(instance: dg.DagsterInstance, asset: str, keys: Sequence[str]) -> set[str]:
    """Return those of an asset's partitions that the UI shows as materialized."""
    if not keys:
        return set()
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        statuses = instance.get_status_by_partition(dg.AssetKey(asset), keys, partitions_of(asset)) or {}
    return {key for key, status in statuses.items() if status is dg.AssetPartitionStatus.MATERIALIZED}


def merge_checks(checks: Sequence[Check]) -> list[Check]:
    """Return one check of each name, which passes if all did."""
    by_name = {name: [check for check in checks if check.name == name] for name in (check.name for check in checks)}
    return [
        Check(name, all(check.passed for check in same), " ".join(check.description for check in same))
        for name, same in by_name.items()
    ]


def _metadata(table: Table[Any], partition: Partition[Any]) -> dict[str, Any]:
    meta, failures = partition.meta, [str(failure) for failure in partition.failures[:_FAILURES_SHOWN]]
    fields = {"router": meta} if table is ROUTING else meta.to_json() if table in (RAW, PREDICTIONS) else vars(meta)
    fields = fields | ({"answers": list(map(vars, meta.answers))} if "answers" in fields else {})
    accuracy = partition.frame["value"].mean() if table is SCORES else None
    deferred = int((partition.frame["status"] == Status.DEFERRED).sum()) if table is SCORES else 0
    return {**fields, "accuracy": accuracy, "items not asked yet": deferred or None, "failures": failures or None}
