"""A task as one checkpoint is asked it: under its templates, after its worked examples, thinking or not."""

from dataclasses import replace

import polars as pl

from vev_assets.benchmarks import user_tables
from vev_assets.benchmarks.base import LOST_IMAGE
from vev_assets.benchmarks.user_columns import columns_of
from vev_assets.config.prompting import choose_prompting, template_columns
from vev_assets.config.settings import ModelSettings
from vev_assets.core.errors import VevError, excerpt
from vev_assets.core.items import Kind, Video
from vev_assets.core.requests import Request, Turn
from vev_assets.pipeline.context import RunContext, once_per_run
from vev_assets.pipeline.items.step import items
from vev_assets.pipeline.items.table import field_columns
from vev_assets.pipeline.plan import BLIND, Task, with_prompting
from vev_assets.pipeline.predictions.backends import backend_for, resolve_model
from vev_assets.pipeline.predictions.requests import questions_of
from vev_assets.prompts.prompting import Prompting, Question
from vev_assets.prompts.templates import PROMPT, placeholders
from vev_assets.sources.images import ImageStore
from vev_assets.sources.tables import read_table
from vev_assets.sources.text import decoding_as

_ROWS_CHECKED = 200


@once_per_run
def as_asked(context: RunContext, task: Task, name: str) -> Task:
    """Return the task with the prompts that this checkpoint gets. A classifier and recorded replies take none."""
    if task.variant:
        asked = as_asked(context, replace(task, variant=None), name)
        prompting = replace(asked.prompting, is_blind=task.variant.kind == BLIND)
        return replace(asked, variant=task.variant, prompting=prompting)
    if not backend_for(context, name).capabilities.takes_prompt:
        return with_prompting(task, context.settings, ModelSettings(), Prompting())
    return apply_prompts(context, task, name, items(context, task).frame, _always_thinks(context, name))


def apply_prompts(context: RunContext, task: Task, name: str, table: pl.DataFrame, always_thinks: bool) -> Task:
    """Apply a checkpoint's prompt settings to a task, and check them against its items."""
    model, settings = context.checkpoint(name).settings, context.settings
    prompting = replace(choose_prompting(settings, task.name, model), always_thinks=always_thinks)
    if prompting.templates:
        _check_templates(task, table, prompting)
    turns = list[Turn]()
    for where, question, reply in _read_examples(context, task, prompting.examples) if prompting.examples else ():
        alike = table.filter(pl.col("question").str.to_lowercase() == question.item.question.lower())
        for id_, shown in alike.select("id", "images").iter_rows():
            if shown == [image.digest for image in question.images]:
                raise VevError(f"{where} is item {id_} of {task.name}, so the model would see its answer. Remove it.")
        turns += [prompting.user_turn(question), Turn("assistant", (reply,))]
    return with_prompting(task, settings, model, replace(prompting, example_turns=tuple(turns)))


def _always_thinks(context: RunContext, name: str) -> bool:
    checkpoint = context.checkpoint(name)
    if checkpoint.results_only and checkpoint.record:
        return any(protocol.get("always_thinks") for protocol in checkpoint.record.protocols.values())
    return resolve_model(context, name).always_thinks


def examples_digest(task: Task) -> str | None:
    return Request(task.prompting.example_turns).key if task.prompting.example_turns else None


def _check_templates(task: Task, table: pl.DataFrame, prompting: Prompting) -> None:
    """Refuse templates under which the model would not be shown the question or its options."""
    _refuse_gold(task, table.head(_ROWS_CHECKED), prompting)
    for question in questions_of(task, table.unique("kind", maintain_order=True, keep="first")):
        item, text = question.item, Request((prompting.user_turn(question),)).text
        if all(PROMPT in placeholders(template) for template in prompting.templates):
            continue
        if not any(part and part in text for part in (item.question or item.prompt, *question.columns.values())):
            lacking = "question"
        elif item.kind is Kind.CHOICE and not all(option in text for option in item.options.values()):
            lacking = "options"
        else:
            continue
        raise VevError(
            f"The template {excerpt(prompting.templates[-1])!r} leaves out the {lacking} of {task.name}. "
            f"Add {{{lacking}}} to it, or {{prompt}} for the whole standard prompt."
        )


def _refuse_gold(task: Task, table: pl.DataFrame, prompting: Prompting) -> None:
    """Refuse a column that holds the gold answer under another name."""
    questions = list(questions_of(task, table))
    for name in {name for template in prompting.templates for name in placeholders(template)}:
        cells = [(question.item, question.columns[name]) for question in questions if question.columns.get(name)]
        is_gold = (cell in (item.answer, item.options.get(item.answer), *item.answers) for item, cell in cells)
        if len({cell for _, cell in cells}) > 1 and all(is_gold):
            raise VevError(
                f"The column `{name}` of {task.name} is its gold answer. Take {{{name}}} out of the template."
            )


@once_per_run
def _read_examples(context: RunContext, task: Task, setting: str) -> list[tuple[str, Question, str]]:
    """Return each worked example's place, question and reply. Without a `reply`, that is its answer."""
    path, store = context.home.resolve(setting), ImageStore(context.home.cache("images"))
    if not path.is_file():
        raise VevError(f"{path} is not there. Correct `examples` in {context.home.settings}.")
    fields, examples = template_columns(context.settings, task.name), []
    section = context.settings.of_benchmark(task.name)
    with decoding_as(section.encoding):
        present = columns_of(list(read_table(path)))
        columns = {key: names for key, names in section.columns.items() if present.issuperset(names)}
        rows = list(user_tables.rows(path, form := user_tables.TableFormat(columns=columns, metric=section.metric)))
    for row in rows:
        try:
            if row.fault:
                raise VevError(row.fault)
            if row.get(LOST_IMAGE):
                raise VevError("it seems to have an image that was not found. Put its path in the column `image`.")
            item = user_tables.item(row, replace(form, metric=None) if form.metric == "vqa" else form)
            if item.candidates and item.answer not in item.candidates:
                raise VevError(f"the answer {excerpt(item.answer)!r} is not among the options. Correct it.")
            images = [store.add(image) for image in item.images if not isinstance(image, Video)]
        except VevError as error:
            raise VevError(f"{row.where}: {error}") from error
        question = Question(item, images, field_columns(row, fields))
        examples.append((row.where, question, row.get("reply") or item.answer))
    if not examples:
        raise VevError(f"{path} holds no examples. Add some, or remove `examples`.")
    return examples
