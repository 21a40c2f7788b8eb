"""Write a checkpoint into the history: that it was evaluated, or that an attempt failed."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from vev_assets.pipeline.locating import locate
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.workspace import Workspace
from vev_assets.store.history import Record, Setback


def remember(workspace: Workspace, checkpoint: str, tasks: Sequence[Task], cues: Mapping[str, Any]) -> None:
    entry = workspace.plan.roster.entries[checkpoint]
    if entry.kept:
        return
    located, saved = locate(workspace, checkpoint), entry.saved
    place = entry.series, entry.label, located.weights
    earlier = workspace.history.record(*place)
    written, evaluated = (earlier.written, earlier.evaluated) if earlier else (entry.written, time.time())
    if saved and not entry.record:  # it replaced all others in its place, even if it is an old save put back
        others = [own for own in workspace.history.records() if (own.series, own.label) == place[:2] and own != earlier]
        if (last := max((own.written for own in others), default=-math.inf)) >= written:
            written, evaluated = max(entry.written, last + 0.001), time.time()
    workspace.history.remember(
        Record(
            *place,
            stamp=saved.stamp if saved else "",
            shards=saved.shards if saved else {},
            step=entry.step,
            written=written,
            evaluated=evaluated,
            provenance=located.provenance,
            cues={**(earlier.cues if earlier else {}), **cues},
            protocols={**(earlier.protocols if earlier else {}), **{task.label: task.protocol for task in tasks}},
        )
    )


def note_attempt(workspace: Workspace, checkpoint: str, failure: str | None) -> None:
    """A second note on one attempt replaces the first."""
    entry = workspace.plan.roster.entries[checkpoint]
    if not entry.kept:
        attempts = 1 + (entry.setback.attempts if entry.setback else 0)
        setback = Setback(entry.circumstances, attempts, failure, time.time()) if failure else None
        workspace.history.note_setback(entry.series, entry.label, setback)


def withdraw_attempt(workspace: Workspace, checkpoint: str) -> None:
    """For a failure that was not the checkpoint's."""
    entry = workspace.plan.roster.entries[checkpoint]
    with suppress(OSError):
        workspace.history.note_setback(entry.series, entry.label, None)
        workspace.history.note_setback(entry.series, entry.label, entry.setback)
