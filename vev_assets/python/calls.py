"""The calls that do work. Each imports what it needs, so that reading results takes neither torch nor Dagster."""

import json
import operator
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import polars as pl

from vev_assets.config.home import Home
from vev_assets.config.lock import run_lock
from vev_assets.core.errors import STOPPED, Failure, VevError, suggest
from vev_assets.core.files import signature
from vev_assets.core.work import Work
from vev_assets.python.common import Folder, find_home, log, plain_errors
from vev_assets.python.results import ComparisonResult, EvaluationResult, RunResult, passes, require_complete
from vev_assets.report.gate import Gate
from vev_assets.report.schema import REPORT_SCHEMAS
from vev_assets.store.history import History

if TYPE_CHECKING:
    from vev_assets.pipeline.results import Results
    from vev_assets.pipeline.runner.selection import Selection

DEFAULT_RUN = "python"


def run(*, home: Folder = None) -> RunResult:
    """Bring everything up to date and write the report, as `vev run` does."""
    from vev_assets.definitions import resolved_report_job
    from vev_assets.defs.launch import why_it_failed

    root = find_home(home)
    path = root.reports / "report.json"
    before = signature(path)
    with _interruptible(), plain_errors(), _as_vev_home(root), redirect_stdout(sys.stderr):
        fault = why_it_failed(root, resolved_report_job)
        if fault and (fault == STOPPED or signature(path) == before):
            raise VevError(fault)
        report = json.loads(path.read_bytes())
    gate = Gate(**report["gate"])
    tables = (pl.DataFrame(report[table], schema=REPORT_SCHEMAS[table]) for table in ("results", "verdicts"))
    found = passes(gate), gate.outcome()[1], report["warnings"]
    result = RunResult(report["baseline"], *found, Work(**report["work"]), *tables)
    require_complete(result, [Failure(**failure) for failure in report["failures"]])
    if fault:
        raise VevError(fault)
    return result


def compare(
    a: str, b: str, *, quick: bool = False, margin: float | None = None, home: Folder = None
) -> ComparisonResult:
    """Judge checkpoint `b` against `a`, as `vev compare` does. Whatever either lacks is evaluated first."""
    from vev_assets.commands.compare import compare_named

    def launch(selection: "Selection") -> "Results":
        from vev_assets.defs.launch import update_in_a_run

        with _interruptible(), _as_vev_home(root):
            return update_in_a_run(selection)

    root = find_home(home)
    with plain_errors():
        comparison, failures = compare_named(root, log, launch, a, b, quick=quick, margin=margin)
    require_complete(result := ComparisonResult.of(comparison), failures)
    return result


def evaluate(
    model: Any,
    processor: Any,
    *,
    name: str | None = None,
    step: int | None = None,
    run: str = DEFAULT_RUN,
    home: Folder = None,
) -> EvaluationResult:
    """Evaluate a model in memory, record it as the checkpoint `name` of `run`, and write the report.

    The model is left as it was, and no other checkpoint is loaded. By default the name is RUN/step-N.
    """
    from vev_assets.pipeline.runner.in_memory import Place
    from vev_assets.python.evaluation import evaluate_in_memory, require_name

    require_name("run", run)
    if name is not None:
        require_name("name", name)
    if step is not None and (isinstance(step, bool) or not hasattr(step, "__index__") or step < 0):
        raise VevError(f"`step` is {step!r}. Give a whole number from 0.")
    place = Place(run, name, None if step is None else operator.index(step))
    return evaluate_in_memory(model, processor, find_home(home), place)


def forget(name: str, *, home: Folder = None) -> list[str]:
    """Remove from later reports a run, or one checkpoint, that was evaluated in memory. Return the names removed."""
    from vev_assets.checkpoints.in_memory import is_in_memory
    from vev_assets.pipeline.context import start_run
    from vev_assets.pipeline.tables import Mode

    root = find_home(home)
    with plain_errors(), run_lock(root, log):
        registry = start_run(root, mode=Mode.READ_ONLY).registry
        known = registry.checkpoints.items()
        records = {key: old.record for key, old in known if old.record and is_in_memory(old.series)}
        if not (chosen := [key for key, old in records.items() if name in (key, registry.run_names[old.series])]):
            raise VevError(f"Nothing was evaluated in memory as {name!r}. {suggest(name, records)}")
        for key in chosen:
            History(root.history).forget(records[key])
    return chosen


@contextmanager
def _as_vev_home(home: Home) -> Iterator[None]:
    """Name the home in the environment, which is where Dagster's definitions look for it."""
    before, os.environ["VEV_HOME"] = os.environ.get("VEV_HOME"), str(home.root)
    try:
        yield
    finally:
        del os.environ["VEV_HOME"]
        os.environ.update({} if before is None else {"VEV_HOME": before})


@contextmanager
def _interruptible() -> Iterator[None]:
    """Dagster makes a failure of Ctrl-C and SIGTERM. A script that catches `VevError` must still stop for them."""
    try:
        yield
    except VevError as error:
        if str(error) == STOPPED:
            raise KeyboardInterrupt(STOPPED) from None
        raise
