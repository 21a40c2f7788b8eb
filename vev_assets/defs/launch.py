"""Start a run for a command, and wait for it."""

from collections.abc import Callable
from contextlib import suppress

import dagster as dg

from vev_assets.config.home import Home
from vev_assets.core.errors import STOPPED, VevError
from vev_assets.defs.cluster.services import cluster_of
from vev_assets.defs.console import RUN_CONFIG, failure_line, progress_logger
from vev_assets.defs.instance import open_instance
from vev_assets.defs.resources import CHECKPOINTS_TAG, RunParam, failure, run_resource
from vev_assets.pipeline.results import Results
from vev_assets.pipeline.runner.selection import Selection
from vev_assets.pipeline.runner.update import update_and_publish


def launch(home: Home, job: Callable[[], dg.JobDefinition]) -> bool:
    """Run the job, and return whether it succeeded. If not, its logger has printed why."""
    return why_it_failed(home, job) is None


def why_it_failed(home: Home, job: Callable[[], dg.JobDefinition]) -> str | None:
    """Run the job, and return its first failure if it has any."""
    with open_instance(home) as instance:
        result: dg.ExecuteInProcessResult | dg.JobExecutionResult
        if cluster_of(home):
            result = dg.execute_job(dg.reconstructable(job), instance, RUN_CONFIG, raise_on_error=False)
        else:
            result = job().execute_in_process(RUN_CONFIG, instance=instance, raise_on_error=False)
    if not (result.success or result.get_step_failure_events()):
        raise VevError(STOPPED)
    return None if result.success else failure_line(result.get_step_failure_events()[0]) or "The run failed."


def update_in_a_run(selection: Selection) -> Results:
    """Call the runner in a run of its own, so that what a command builds shows in the UI. Raise what it raises."""
    outcome = list[Results | Exception]()

    @dg.op(name="update")
    def update_op(context: dg.OpExecutionContext, run: RunParam) -> None:
        try:
            with run.step(context) as (run_context, _):
                outcome.append(results := update_and_publish(run_context, selection))
        except dg.Failure as error:
            outcome.append(VevError(error.description))
            raise
        if failures := results.failures_of(selection.assets):
            raise failure("The results are incomplete:", failures)

    @dg.job(name="command", resource_defs={"run": run_resource}, logger_defs={"progress": progress_logger})
    def job() -> None:
        update_op()

    with open_instance(Home.from_environment()) as instance:
        tags = {CHECKPOINTS_TAG: ", ".join(selection.checkpoints or ())}
        with suppress(dg.Failure, dg.DagsterExecutionInterruptedError):
            job.execute_in_process({"loggers": {"progress": {}}}, instance, tags=tags)
    if not outcome:
        raise VevError(STOPPED)
    if isinstance(outcome[-1], Exception):
        raise outcome[-1]
    return outcome[-1]
