"""Bring everything up to date, so that one bad benchmark, corpus or checkpoint does not stop the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from vev_assets.core.errors import Failure, describe
from vev_assets.pipeline.contamination import contamination_flags, training_index
from vev_assets.pipeline.items import items
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictions import predictions
from vev_assets.pipeline.predictor import predictor_in_turn
from vev_assets.pipeline.raw import raw_benchmark
from vev_assets.pipeline.scores import scores
from vev_assets.pipeline.workspace import Workspace
from vev_assets.report.contents import Work
from vev_assets.store.parts import Part


@dataclass
class Prepared:
    """What is up to date of all that needs no model."""

    corpora: list[str] = field(default_factory=list)
    fetched: list[str] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


@dataclass
class Evaluation:
    """One checkpoint's outcome. Parts are by task key."""

    checkpoint: str
    predictions: dict[tuple[str, str], Part] = field(default_factory=dict)
    scores: dict[tuple[str, str], Part] = field(default_factory=dict)
    work: Work = field(default_factory=Work)
    failures: list[Failure] = field(default_factory=list)


def prepare(workspace: Workspace) -> Prepared:
    plan = workspace.plan

    def bring_up_to_date() -> Prepared:
        done = Prepared()
        for corpus in plan.corpora:
            with _noting(workspace, f"corpus {corpus}", done.failures):
                training_index(workspace, corpus)
                done.corpora.append(corpus)
        for name in plan.benchmarks:
            with _noting(workspace, name, done.failures):
                raw_benchmark(workspace, name)
                done.fetched.append(name)
        for task in (task for task in plan.tasks if task.name in done.fetched):
            with _noting(workspace, task.label, done.failures):
                done.failures += items(workspace, task).failures
                contamination_flags(workspace, task)
                done.tasks.append(task)
        done.failures = list(dict.fromkeys(done.failures))  # two suites may meet the same bad row
        return done

    return workspace.once("prepare", bring_up_to_date)


def evaluate(workspace: Workspace, checkpoint: str) -> Evaluation:
    tasks, done = prepare(workspace).tasks, Evaluation(checkpoint)
    if not tasks:
        return done
    with _noting(workspace, f"checkpoint {checkpoint}", done.failures):
        with predictor_in_turn(workspace, checkpoint) as predictor:
            try:
                done.predictions = predictions(workspace, predictor, tasks)
            finally:
                done.work = predictor.work
        for task in tasks:
            done.failures += done.predictions[task.key].failures
            done.scores[task.key] = scores(workspace, task, checkpoint, done.predictions[task.key])
    return done


@contextmanager
def _noting(workspace: Workspace, subject: str, failures: list[Failure]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        failures.append(Failure(subject, describe(error)))
        workspace.say(f"{subject} failed; going on with the rest")
