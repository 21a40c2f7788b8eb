"""The Dagster code location."""

import dagster as dg

from vev_assets.defs import assets
from vev_assets.defs.console import plain_logger
from vev_assets.defs.report import report, report_job
from vev_assets.defs.resources import workspace_resource
from vev_assets.defs.sensors import checkpoint_sensor

defs = dg.Definitions(
    assets=[*dg.load_assets_from_modules([assets]), report],
    jobs=[report_job],
    sensors=[checkpoint_sensor],
    resources={"workspace": workspace_resource, "io_manager": dg.mem_io_manager},
    loggers={"plain": plain_logger},
    executor=dg.in_process_executor,  # a process for each step would import torch for each
)
