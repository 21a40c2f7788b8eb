"""`vev status`: where each checkpoint stands on each benchmark. It builds nothing, and waits for nobody."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from vev_assets.config.home import Home
from vev_assets.config.lock import is_busy, is_running
from vev_assets.core.errors import VevError, describe
from vev_assets.core.names import list_names, task_label
from vev_assets.pipeline.context import RunContext, start_run
from vev_assets.pipeline.items.raw import raw_benchmark
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictions.backends import backend_for
from vev_assets.pipeline.runner.cells import StoredCells, inputs_digest, last_cells
from vev_assets.pipeline.runner.variants import owed_variants, sample_size, why_not_diagnosed
from vev_assets.pipeline.tables import Mode, NotBuiltError
from vev_assets.report.blocks import Block, Bullets, Table

_STOPPED = "a quick run stopped before its last items"


def status(home: Home) -> dict[str, Any]:
    context, cells = start_run(home, mode=Mode.READ_ONLY), []
    plan, registry = context.plan, context.registry
    for name in dict.fromkeys([*plan.checkpoints, *registry.given_up, *registry.waiting]):
        stored, running = last_cells(context, name), is_running(home, name)
        for task in plan.tasks:
            state, why = state_of(context, task, name, stored)
            if running and state not in ("done", "skipped"):
                state, why = "running", None
            cells.append({"checkpoint": name, **task.key._asdict(), "state": state, "why": why})
    variants = [
        {"checkpoint": name, **task.key._asdict(), "state": "missing" if task in owed else "done"}
        for name in plan.checkpoints
        if (owed := variants_to_ask(context, name)) is not None
        for task in plan.tasks
    ]
    return {"format": 1, "running": is_busy(home), "cells": cells, "variants": variants, "notes": registry.notes}


def variants_to_ask(context: RunContext, name: str) -> list[Task] | None:
    """Return the tasks whose variants a run would ask of a checkpoint, or None if a run gives it no variants."""
    size, checkpoint, tasks = sample_size(context), context.checkpoint(name), context.plan.tasks
    if not size or checkpoint.results_only or checkpoint.settings.replies:
        return None
    with suppress(VevError, OSError):  # It is not downloaded yet, or its cells show the failure.
        return None if why_not_diagnosed(context, name) else owed_variants(context, name, tasks, size)
    return list(tasks)


def state_of(context: RunContext, task: Task, name: str, stored: StoredCells) -> tuple[str, str | None]:
    """Return a cell's state, and the reason where there is one."""
    registry, cell = context.registry, stored.by_task.get(task.key)
    if name in registry.waiting:
        return "waiting", registry.waiting[name]
    if not (checkpoint := registry.checkpoints.get(name)):
        return "failed", registry.given_up[name]
    last = cell.inputs_digest if cell else dict(stored.unscored).get(task.key)
    try:
        if why := backend_for(context, name).skip_reason(task):
            return "skipped", why
        raw_benchmark(context, task.name)
        is_fresh = last and not checkpoint.is_new and last == inputs_digest(context, task, name)
    except NotBuiltError:
        is_fresh = False
    except (VevError, OSError) as error:
        return "failed", describe(error)
    if cell and is_fresh and (cell.failure or not cell.predictions.failed):
        is_stopped = cell.predictions.look is not None
        return ("failed", cell.failure) if cell.failure else ("stopped", _STOPPED) if is_stopped else ("done", None)
    if checkpoint.failed_attempt:
        return "failed", checkpoint.failed_attempt.message
    if checkpoint.results_only and (is_fresh or not cell):
        return "missing", "it cannot be run again"
    return "predicted" if is_fresh else "stale" if last else "missing", None


def page(status: Mapping[str, Any]) -> Iterator[Block]:
    grid: dict[str, dict[str, str]] = {}
    reasons: dict[str, list[str]] = {}
    for cell in status["cells"]:
        benchmark = task_label(cell["benchmark"], cell["suite"])
        grid.setdefault(cell["checkpoint"], {})[benchmark] = cell["state"]
        if cell["why"]:
            reasons.setdefault(cell["why"], []).append(cell["checkpoint"])
    yield Table(["checkpoint", *next(iter(grid.values()))], [[name, *row.values()] for name, row in grid.items()])
    counts = ", ".join(f"{count:,} {state}" for state, count in Counter(c["state"] for c in status["cells"]).items())
    yield f"{counts}. A run is in progress." if status["running"] else f"{counts}."
    if variants := status["variants"]:
        lacking = list(dict.fromkeys(cell["checkpoint"] for cell in variants if cell["state"] != "done"))
        yield f"The variants of {list_names(lacking)} are still to be run." if lacking else "The variants are done."
    if lines := [*(f"{', '.join(dict.fromkeys(names))}: {why}" for why, names in reasons.items()), *status["notes"]]:
        yield Bullets(lines)
