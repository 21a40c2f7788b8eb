"""Ask and score a checkpoint's variants. They are kept apart from its cells, so that no verdict can rest on them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

import polars as pl

from vev_assets.core.errors import Failure, VevError
from vev_assets.pipeline.context import RunContext
from vev_assets.pipeline.items.step import items
from vev_assets.pipeline.plan import (
    BLIND,
    SIGHTED,
    VARIANT_KINDS,
    CellKey,
    Task,
    TaskKey,
    Variant,
    language_model_entry,
)
from vev_assets.pipeline.predictions.backends import backend_for
from vev_assets.pipeline.predictions.predictor import Predictor
from vev_assets.pipeline.predictions.step import predictions
from vev_assets.pipeline.predictions.table import Predictions
from vev_assets.pipeline.results import Evaluation
from vev_assets.pipeline.runner.cells import inputs_digest
from vev_assets.pipeline.runner.prepare import collect_failures
from vev_assets.pipeline.runner.selection import EVERYTHING, Selection
from vev_assets.pipeline.scores.answers import AnswerSummary
from vev_assets.pipeline.scores.step import scores
from vev_assets.pipeline.scores.variants import (
    LANGUAGE_MODEL,
    VARIANT_SCHEMA,
    VARIANTS,
    VariantSummary,
    tabulate_variant,
)
from vev_assets.store.partitions import Partition


@dataclass
class AskedVariants:
    """These are a checkpoint's predictions on its variants, which are scored once its model is freed."""

    size: int = 0
    tasks: Sequence[Task] = ()
    is_optional: bool = False  # The checkpoint is gone, so a run takes what is stored, and lacking it is no failure.
    predicted: dict[TaskKey, Predictions] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)


def sample_size(context: RunContext, selection: Selection = EVERYTHING) -> int | None:
    """Return how many items the variants are to be run on, or None if they are not asked for."""
    settings = context.settings.diagnose
    return selection.sample or (
        settings.items if settings.every_checkpoint and selection.includes("variants") else None
    )


def why_not_diagnosed(context: RunContext, name: str) -> str | None:
    capabilities = backend_for(context, name).capabilities
    if not capabilities.answers_requests:
        return "it has only recorded replies, and cannot be asked anything else"
    return None if capabilities.takes_prompt else "it is a classifier, which takes an image and no options"


def variants_of(context: RunContext, tasks: Sequence[Task], size: int) -> list[Task]:
    """Return those of the tasks' variants that have any item."""
    variants = (replace(task, variant=Variant(kind, size)) for task in tasks for kind in VARIANT_KINDS)
    return [variant for variant in variants if len(items(context, variant).frame)]


def language_model_of(context: RunContext, name: str) -> str | None:
    named = context.checkpoint(name).settings.language_model
    return language_model_entry(named) if named in context.settings.language_models and named else None


def stored_variants(context: RunContext, name: str, tasks: Sequence[Task], size: int | None) -> dict[TaskKey, str]:
    """Return the version of each task's variants that are up to date: at this size, or else at the one they have."""
    versions = {}
    for task in tasks:
        if last := context.tables.last(VARIANTS, key := CellKey(task.key, name)):
            with suppress(VevError, OSError):  # It is reported if they are asked.
                if fresh := context.tables.peek(VARIANTS, key, _inputs(context, name, task, size or last.meta.size)):
                    versions[task.key] = fresh.version
    return versions


def owed_variants(context: RunContext, name: str, tasks: Sequence[Task], size: int | None) -> list[Task]:
    """Return the tasks whose variants are asked for, and are not up to date."""
    if not size or why_not_diagnosed(context, name):
        return []
    stored = stored_variants(context, name, tasks, size)
    return [task for task in tasks if task.key not in stored]


def ask_variants(
    context: RunContext, predictor: Predictor, tasks: Sequence[Task], selection: Selection
) -> AskedVariants:
    """Ask with the model that is loaded. An item's rotations go to it together, so that its image is encoded once."""
    size, name = sample_size(context, selection), predictor.name
    if selection.sample and (why := why_not_diagnosed(context, name)):
        raise VevError(f"It cannot be diagnosed, since {why}.")
    is_optional = predictor.checkpoint.results_only and not selection.sample
    asked = AskedVariants(size or 0, owed_variants(context, name, tasks, size), is_optional)
    if asked.tasks:
        with collect_failures(context, f"the variants of {predictor.name}", asked.failures):
            asked.predicted = predictions(context, predictor, variants_of(context, asked.tasks, asked.size))
    return asked


def score_variants(context: RunContext, evaluation: Evaluation, asked: AskedVariants, tasks: Sequence[Task]) -> None:
    """Score what was asked, and note on the evaluation all variants that are up to date."""
    name, failures = evaluation.checkpoint, asked.failures
    evaluation.variants = stored_variants(context, name, tasks, asked.size)
    by_language_model = _ask_language_model(context, evaluation, asked) if asked.predicted else {}
    for task in asked.tasks if asked.predicted else ():
        with collect_failures(context, f"the variants of {name} on {task.label}", failures):
            partition = _gather(context, name, task, asked, by_language_model)
            if not (asked.is_optional and partition.failures):
                inputs = None if partition.failures else _inputs(context, name, task, asked.size)
                stored = context.tables.put(VARIANTS, CellKey(task.key, name), inputs, partition)
                evaluation.variants[task.key] = stored.version
                failures += partition.failures
    if failures and context.listener and not asked.is_optional:
        context.listener.failed((VARIANTS, CellKey(task.key, name)) for task in asked.tasks)
    evaluation.variant_failures = [] if asked.is_optional else list(dict.fromkeys(failures))


def _ask_language_model(
    context: RunContext, evaluation: Evaluation, asked: AskedVariants
) -> dict[TaskKey, Predictions]:
    if entry := language_model_of(context, evaluation.checkpoint):
        variants = variants_of(context, asked.tasks, asked.size)
        blind = [task for task in variants if task.variant == Variant(BLIND, asked.size)]
        with collect_failures(context, entry, asked.failures), closing(Predictor(context, entry)) as predictor:
            try:
                return predictions(context, predictor, blind) if blind else {}
            finally:
                evaluation.work += predictor.work
    return {}


def _gather(
    context: RunContext, name: str, task: Task, asked: AskedVariants, by_language_model: Mapping[TaskKey, Predictions]
) -> Partition[VariantSummary]:
    frames, failures, judge = [pl.DataFrame(schema=VARIANT_SCHEMA)], list[Failure](), None
    answers = list[AnswerSummary]()
    for kind, variant, model in variant_cells(context, name, task, asked.size):
        if not (predicted := (asked.predicted if model == name else by_language_model).get(variant.key)):
            failures += asked.failures
            continue
        scored = scores(context, variant, model, predicted)
        frames.append(tabulate_variant(kind, items(context, variant).frame, predicted.frame, scored.frame))
        failures += [*predicted.failures, *scored.failures]
        judge = judge or scored.meta.judge
        answers += scored.meta.answers if kind == SIGHTED else []
    drops = {
        kind: items(context, replace(task, variant=Variant(kind, asked.size))).meta.drops for kind in VARIANT_KINDS
    }
    summary = VariantSummary(asked.size, drops, context.checkpoint(name).settings.language_model, judge, answers)
    return Partition(summary, pl.concat(frames, how="diagonal_relaxed"), failures, is_provisional=bool(failures))


def variant_cells(context: RunContext, name: str, task: Task, size: int) -> Iterator[tuple[str, Task, str]]:
    """Yield the name of each part of the table, with its variant and the model that answers it."""
    for variant in variants_of(context, [task], size):
        assert variant.variant
        yield variant.variant.kind, variant, name
        if variant.variant.kind == BLIND and (entry := language_model_of(context, name)):
            yield LANGUAGE_MODEL, variant, entry


def _inputs(context: RunContext, name: str, task: Task, size: int) -> object:
    cells = [
        (kind, inputs_digest(context, variant, model))
        for kind, variant, model in variant_cells(context, name, task, size)
    ]
    return size, cells, context.checkpoint(name).settings.language_model
