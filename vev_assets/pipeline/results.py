"""The analysis and the commands read what the steps have made through these types."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from vev_assets.core.errors import Failure
from vev_assets.core.items import Kind
from vev_assets.core.work import Work
from vev_assets.pipeline.contamination.findings import Findings
from vev_assets.pipeline.items.raw import RawSummary
from vev_assets.pipeline.items.step import Items
from vev_assets.pipeline.items.table import LOOK
from vev_assets.pipeline.plan import CellKey, Plan, Task, TaskKey
from vev_assets.pipeline.predictions.router_statistics import ROUTING
from vev_assets.pipeline.predictions.table import PREDICTIONS, PredictionSummary, Provenance
from vev_assets.pipeline.scores.table import SCORES, ScoreSummary
from vev_assets.pipeline.tables import Table, TableCache
from vev_assets.stats.rows import Mask

CELL_TABLES: tuple[Table[Any], ...] = (PREDICTIONS, SCORES, ROUTING)
_QUESTIONS = {Kind.CHOICE: "multiple-choice questions", Kind.NOUL: "yes/no questions"}


@dataclass(frozen=True)
class Prepared:
    """These are the tables that need no model. Those that failed are absent."""

    raw: Mapping[str, RawSummary]  # by benchmark
    tasks: Sequence[Task]
    items: Mapping[TaskKey, Items]
    findings: Findings
    failures: Sequence[Failure]


@dataclass(frozen=True)
class Cell:
    """A cell summarises one checkpoint's results on one task."""

    key: CellKey
    inputs_digest: str  # of all that they depend on
    versions: Mapping[str, str]  # of its partitions, by table
    predictions: PredictionSummary
    scores: ScoreSummary
    router: str | None  # whether router statistics were measured; None if they were not asked for
    failure: str | None  # the first

    def frame(self, tables: TableCache, table: Table[Any]) -> pl.DataFrame:
        return tables.at_version(table, self.key, self.versions[table.name]).frame

    def answers(self, tables: TableCache) -> pl.DataFrame:
        """Return its predictions, with their scores beside them."""
        return self.frame(tables, PREDICTIONS).hstack(self.frame(tables, SCORES).drop("id"))


@dataclass
class Evaluation:
    checkpoint: str
    cells: dict[TaskKey, Cell] = field(default_factory=dict)
    work: Work = field(default_factory=Work)
    failures: list[Failure] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # why it cannot run a benchmark, by the benchmark's name
    computed: dict[TaskKey, int] = field(default_factory=dict)  # how many items were answered in this run
    unconfirmed: str | None = None  # why its stored answers, or its judge's, could not be checked against the server
    hub_error: str | None = None  # why the hub could not say whether there is a newer revision
    variants: dict[TaskKey, str] = field(default_factory=dict)  # the version of each task's table of variants
    variant_failures: list[Failure] = field(default_factory=list)  # They are apart, so that they touch no verdict.

    @property
    def all_failures(self) -> list[Failure]:
        return [*self.failures, *self.variant_failures]

    @property
    def provenance(self) -> Provenance | None:
        return next((cell.predictions.provenance for cell in self.cells.values()), None)

    @property
    def look(self) -> int | None:
        """Return the look at which a quick run stopped, or None if it has all the items."""
        return earliest(cell.predictions.look for cell in self.cells.values())

    def describe_cue_changes(self, other: "Evaluation", key: TaskKey) -> Iterator[str]:
        """Yield a clause for each kind of question on which its cue differs from the other's."""
        if key in self.cells and key in other.cells:
            for kind, cue in self.cells[key].predictions.cues.items():
                if cue.text != (other_text := other.cells[key].predictions.cues.get(kind, cue).text):
                    ours, theirs = (repr(text) if text else "empty" for text in (cue.text, other_text))
                    subject = f"on {_QUESTIONS[kind]}, the text that the reply is made to start with"
                    yield f"{subject} is {ours}, but for {other.checkpoint} it is {theirs}"

    def why_incomparable(self, other: "Evaluation", task: Task, *, judged: bool) -> str | None:
        """Return why its scores on a task, by a judge or by rule, cannot be compared with the other's."""
        ours, theirs = self.cells[task.key], other.cells[task.key]
        judges = {"judges": (ours.scores.judge, theirs.scores.judge)} if judged else {}
        prompts = {"prompts": (ours.predictions.prompt, theirs.predictions.prompt)}
        for what, (first, second) in (judges | prompts).items():
            if first and second and first != second:
                return f"the {what} differ ({first} against {second})"
        return None


@dataclass(frozen=True)
class Results:
    plan: Plan
    tables: TableCache
    prepared: Prepared
    evaluations: Mapping[str, Evaluation]  # by checkpoint
    doubts: dict[str, Any] = field(default_factory=dict, init=False)  # the analysis's memo of each checkpoint's

    @property
    def findings(self) -> Findings:
        return self.prepared.findings

    @property
    def failures(self) -> list[Failure]:
        of_checkpoints = (failure for evaluation in self.evaluations.values() for failure in evaluation.failures)
        return list(dict.fromkeys([*self.prepared.failures, *of_checkpoints]))

    def failures_of(self, assets: Sequence[str]) -> list[Failure]:
        """Return the failures, and those of the variants too if they alone were asked for."""
        sides = self.evaluations.values() if tuple(assets) == ("variants",) else ()
        return [*self.failures, *(failure for side in sides for failure in side.variant_failures)]

    def items(self, task: Task) -> Items:
        return self.prepared.items[task.key]

    def asked(self, task: Task, *sides: Evaluation) -> Mask:
        """Mark the items that no quick run of these checkpoints stopped before."""
        look = earliest(cell.predictions.look for side in sides if (cell := side.cells.get(task.key)))
        table = self.items(task).frame
        return np.ones(len(table), bool) if look is None else table[LOOK].to_numpy() <= look

    def trained_on(self, *sides: Evaluation) -> list[str]:
        """Return the corpora that any of these checkpoints was trained on."""
        return [name for side in sides for name in self.plan.checkpoints[side.checkpoint].settings.trained_on]

    def tasks_of(self, evaluation: Evaluation) -> list[Task]:
        return [task for task in self.prepared.tasks if task.key in evaluation.cells]


def earliest(looks: Iterable[int | None]) -> int | None:
    return min((look for look in looks if look is not None), default=None)
