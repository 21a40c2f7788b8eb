"""One checkpoint on every benchmark. Its outcome is stored in brief, so that an unchanged one costs a single read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl

from vev_assets.core.errors import Failure, VevError
from vev_assets.core.files import signature
from vev_assets.core.hashing import digest
from vev_assets.pipeline.items import items
from vev_assets.pipeline.locating import provenance_of
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictions import predictions
from vev_assets.pipeline.predictor import Predictor
from vev_assets.pipeline.preparation import noting, prepare
from vev_assets.pipeline.remembering import note_attempt, withdraw_attempt
from vev_assets.pipeline.scores import scores
from vev_assets.pipeline.workspace import Workspace
from vev_assets.report.contents import Work
from vev_assets.store.parts import Part

CELL_TABLES = ("predictions", "scores")
_TABLE = "evaluations"


@dataclass(frozen=True)
class Cell:
    """A checkpoint on one task."""

    key: Sequence[str]  # of its parts
    basis: str  # the digest of all that they depend on
    versions: Mapping[str, str]  # by table
    facts: Mapping[str, Any]  # of the predictions, with the count of the unparsed

    def part(self, workspace: Workspace, table: str) -> Part:
        return workspace.stored(table, self.key, self.versions[table])


@dataclass
class Evaluation:
    checkpoint: str
    cells: dict[tuple[str, str], Cell] = field(default_factory=dict)  # by task key
    work: Work = field(default_factory=Work)
    failures: list[Failure] = field(default_factory=list)

    def other_cues(self, other: "Evaluation", key: tuple[str, str]) -> Iterator[tuple[str, str, str]]:
        """(kind, its own cue, the other's) wherever they differ on a task that both have."""
        if key in self.cells and key in other.cells:
            for kind, cue in self.cells[key].facts["cues"].items():
                if cue["text"] != (theirs := other.cells[key].facts["cues"][kind]["text"]):
                    yield kind, cue["text"], theirs


def evaluate(workspace: Workspace, checkpoint: str) -> Evaluation:
    """A failure is returned, so that the other checkpoints go on."""
    if done := if_fresh(workspace, checkpoint):
        return done
    done = Evaluation(checkpoint)
    if prepare(workspace).tasks:
        if workspace.unattended:  # a checkpoint that kills the run could not say so afterwards
            note_attempt(workspace, checkpoint, "The run was killed or stopped while it was evaluated.")
        try:
            with noting(workspace, f"checkpoint {checkpoint}", done.failures):
                _build(workspace, done)
        except VevError:  # the disk is full
            withdraw_attempt(workspace, checkpoint)
            raise
        note_attempt(workspace, checkpoint, done.failures[0].message if done.failures else None)
    return done


def if_fresh(workspace: Workspace, checkpoint: str) -> Evaluation | None:
    with suppress(VevError, OSError):  # it is reported when it is evaluated
        if part := workspace.fresh(_TABLE, [checkpoint], _inputs(workspace, checkpoint)):
            cells, entry = _cells(part), workspace.plan.roster.entries[checkpoint]
            if entry.kept or (entry.record and not any(cell.facts["failed"] for cell in cells.values())):
                cached = sum(cell.facts["rows"] - cell.facts["failed"] for cell in cells.values())
                note_attempt(workspace, checkpoint, None)
                return Evaluation(checkpoint, cells, Work(requests_cached=cached))
    return None


def last_cells(workspace: Workspace, checkpoint: str) -> dict[tuple[str, str], Cell]:
    """Fresh or not."""
    return _cells(part) if (part := workspace.parts.read(_TABLE, [checkpoint])) else {}


def basis(workspace: Workspace, task: Task, checkpoint: str) -> str:
    return digest(items(workspace, task).version, task.protocol, _identity(workspace, checkpoint))


def _build(workspace: Workspace, done: Evaluation) -> None:
    checkpoint, tasks = done.checkpoint, prepare(workspace).tasks
    with closing(Predictor(workspace, checkpoint)) as predictor:
        try:
            parts = predictions(workspace, predictor, tasks)
        finally:
            done.work = predictor.work
    for task in tasks:
        predicted = parts[task.key]
        if not predictor.entry.kept:
            done.failures += predicted.failures
        elif predicted.facts["failed"] == predicted.facts["rows"]:
            continue
        scored = scores(workspace, task, checkpoint, predicted)
        done.cells[task.key] = Cell(
            [*task.key, checkpoint],
            basis(workspace, task, checkpoint),
            {"predictions": predicted.version, "scores": scored.version},
            {**predicted.facts, "unparsed": scored.facts["unparsed"]},
        )
    files = [workspace.parts.path(table, cell.key) for cell in done.cells.values() for table in CELL_TABLES]
    facts = {"cells": [asdict(cell) for cell in done.cells.values()]}
    part = Part(pl.DataFrame(), facts, watched={str(path): signature(path) for path in files})
    workspace.keep(_TABLE, [checkpoint], _inputs(workspace, checkpoint), part)


def _inputs(workspace: Workspace, checkpoint: str) -> object:
    bases = [basis(workspace, task, checkpoint) for task in prepare(workspace).tasks]
    return bases, workspace.plan.roster.entries[checkpoint].kept


def _identity(workspace: Workspace, checkpoint: str) -> str:
    """Its model, and what decides its cues."""

    def of(name: str) -> object:
        return provenance_of(workspace, name), workspace.plan.checkpoints[name].cue.model_dump()

    def compute() -> str:
        baseline = None
        with suppress(VevError, OSError):
            baseline = of(workspace.plan.baseline)
        return digest(of(checkpoint), baseline)

    plan = workspace.plan
    return workspace.once(("identity", checkpoint, plan.roster.entries[checkpoint].kept, plan.baseline), compute)


def _cells(part: Part) -> dict[tuple[str, str], Cell]:
    return {(cell["key"][0], cell["key"][1]): Cell(**cell) for cell in part.facts["cells"]}
