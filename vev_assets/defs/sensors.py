"""Keeps the UI's partitions in step with vev.toml."""

import dagster as dg

from vev_assets.core.errors import VevError
from vev_assets.defs.partitions import sync_partitions
from vev_assets.pipeline.home import Home
from vev_assets.pipeline.workspace import Workspace


@dg.sensor(minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING)
def settings_sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    """Offers a partition for each benchmark, checkpoint and corpus in vev.toml. It starts no run."""
    try:
        sync_partitions(context.instance, Workspace(Home.from_environment()).plan)
    except VevError as error:
        return dg.SkipReason(str(error))
    return dg.SkipReason("The partitions match vev.toml.")
