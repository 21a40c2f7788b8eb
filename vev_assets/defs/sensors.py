"""Starts a run for each new checkpoint, and keeps the UI's partitions in step."""

import json
import time

import dagster as dg

from vev_assets.core.errors import VevError
from vev_assets.defs.console import RUN_CONFIG
from vev_assets.defs.partitions import sync_partitions
from vev_assets.defs.report import report_job
from vev_assets.defs.resources import UNATTENDED
from vev_assets.pipeline.home import Home
from vev_assets.pipeline.lock import is_busy
from vev_assets.pipeline.news import Memory, gather_news

_STARTING_SECONDS = 120  # by then a run that lives has the lock
_BEFORE_THE_LOCK = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]


@dg.sensor(job=report_job, minimum_interval_seconds=5, default_status=dg.DefaultSensorStatus.RUNNING)
def checkpoint_sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    """Evaluates each finished checkpoint in the [watch] folders and each new revision on the hub, newest first."""
    home, memory = Home.from_environment(), Memory(**json.loads(context.cursor or "{}"))
    try:
        if is_busy(home) or _is_starting(context.instance):
            return dg.SkipReason("A run is at work.")
        news = gather_news(home, memory)
        sync_partitions(context.instance, news.plan)
        if news.subjects and memory.launch(news.key):
            return dg.RunRequest(run_config=RUN_CONFIG, tags={UNATTENDED: "true"})
        waiting = [f"{name} is not finished: {why}" for name, why in news.plan.roster.waiting.items()]
        failed = [f"The last run failed on {', '.join(news.subjects)}"] if news.subjects else []
        return dg.SkipReason(". ".join([*failed, *waiting, *news.plan.roster.troubles] or ["Nothing is new"]) + ".")
    except (VevError, OSError) as error:
        return dg.SkipReason(str(error))
    finally:
        context.update_cursor(json.dumps(vars(memory)))


def _is_starting(instance: dg.DagsterInstance) -> bool:
    """A killed run keeps its status, so that is believed only for a while."""
    own = {UNATTENDED: "true"}
    if instance.get_runs_count(dg.RunsFilter(tags=own, statuses=[dg.DagsterRunStatus.QUEUED])):
        return True
    started = instance.get_run_records(dg.RunsFilter(tags=own, statuses=_BEFORE_THE_LOCK))
    return any(time.time() - record.update_timestamp.timestamp() < _STARTING_SECONDS for record in started)
