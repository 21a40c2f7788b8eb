"""Write a checkpoint into the history: that it was evaluated, or that an attempt failed."""

from collections.abc import Mapping, Sequence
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
    workspace.history.remember(
        Record(
            *place,
            stamp=saved.stamp if saved else "",
            shards=saved.shards if saved else {},
            step=entry.step,
            written=earlier.written if earlier else entry.written,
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
        setback = Setback(entry.circumstances, attempts, failure) if failure else None
        workspace.history.note_setback(entry.series, entry.label, setback)
