"""The `items` step filters a benchmark's rows by its protocol, samples them, and sets the bad ones aside."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from vev_assets.benchmarks.base import PLAIN
from vev_assets.config.prompting import choose_prompting
from vev_assets.config.settings import ModelSettings
from vev_assets.config.validation import model_sections
from vev_assets.core.errors import Failure, VevError
from vev_assets.core.images import ImageRef
from vev_assets.pipeline.context import RunContext, once_per_run
from vev_assets.pipeline.items.raw import raw_benchmark
from vev_assets.pipeline.items.sampling import repeat_for_samples, sample, tag_column, with_looks
from vev_assets.pipeline.items.table import (
    BAD_IMAGE,
    OUTSIDE,
    WORDING,
    images_of,
    untag_partial_groups,
    without_need_of_images,
)
from vev_assets.pipeline.items.variants import vary
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.tables import Mode, Table
from vev_assets.store.partitions import Partition

_PROTOCOL_SEED = 0  # A suite's sample is part of the protocol, so run.seed does not move it.
_REMEDY = "Check its `path`, and unpack any archive in it."


@dataclass(frozen=True)
class ItemSummary:
    rows: int
    total: int  # what the protocol would hold with a whole and sound copy
    clusters: int
    drops: dict[str, int]  # by reason
    without_image: int


ITEMS = Table("items", ItemSummary, ("pipeline/items",), "items")
Items = Partition[ItemSummary]


@once_per_run
def items(context: RunContext, task: Task) -> Items:
    if task.variant:
        return _variant_items(context, task)
    raw, seed, needs_images = raw_benchmark(context, task.name), context.settings.run.seed, context.plan.runs_a_model
    inputs = [raw.version, task.limit, seed, task.wording, needs_images, task.samples]

    def build() -> Items:
        read = raw.frame.filter(pl.col("drop").ne_missing(OUTSIDE))
        return _filter(task, reword(task, read) if needs_images else without_need_of_images(read), seed)

    if context.mode is Mode.DRY_RUN:  # They are chosen in memory, so that a new `limit` can be counted.
        return context.tables.peek(ITEMS, task.key, inputs) or build()
    return context.tables.get(ITEMS, task.key, inputs, build)


def _variant_items(context: RunContext, task: Task) -> Items:
    """Return a variant's rows. All checkpoints get the same, so the rotations must suit every one's templates."""
    settings, whole = context.settings, items(context, replace(task, variant=None))
    models = (ModelSettings(), *model_sections(settings).values())
    promptings = list(dict.fromkeys(choose_prompting(settings, task.name, model) for model in models))
    inputs = [whole.version, sorted({(*prompting.templates, prompting.system or "") for prompting in promptings})]

    def build() -> Items:
        table, left_alone = vary(task, whole.frame, settings.run.seed, promptings)
        return Partition(ItemSummary(len(table), whole.meta.total, table["cluster"].n_unique(), left_alone, 0), table)

    if context.mode is not Mode.BUILD:  # They cost little, so a command that only looks makes them in memory.
        return context.tables.peek(ITEMS, task.key, inputs) or build()
    return context.tables.get(ITEMS, task.key, inputs, build)


def reword(task: Task, read: pl.DataFrame) -> pl.DataFrame:
    if not task.wording:
        return read
    column = WORDING + task.wording
    if column not in read.columns or read.filter(pl.col("drop").is_null())[column].has_nulls():
        raise VevError(
            f"This copy lacks what the prompt {task.wording!r} needs. Give a copy that has it, or set "
            f'prompt = "{PLAIN}" under [benchmarks.{task.name}].'
        )
    parts = [_reword_parts(*row) for row in read.select("parts", "prompt", column).iter_rows()]
    return read.with_columns(prompt=pl.col(column), parts=pl.Series(parts, dtype=pl.String))


def _reword_parts(parts: str | None, prompt: str, wording: str) -> str | None:
    """Where images stand among the words, another wording may differ only after the last of them."""
    if not parts:
        return parts
    *earlier, last = json.loads(parts)
    if not (isinstance(last, str) and wording.startswith(start := prompt.removesuffix(last))):
        raise VevError(f'Its images stand among words that the other prompt changes. Set prompt = "{PLAIN}".')
    return json.dumps([*earlier, wording.removeprefix(start)])


def _filter(task: Task, read: pl.DataFrame, seed: int) -> Items:
    table, drops, failures = read, Counter[str](), []

    def drop(reason: str, condition: pl.Expr | pl.Series) -> None:
        nonlocal table
        before, table = len(table), table.remove(condition)
        drops[reason] += before - len(table)

    def drop_faults() -> None:
        for origin, problem in table.select("origin", "problem").drop_nulls().iter_rows():
            failures.append(Failure(task.name, f"{origin}: {problem}"))
        for reason in table["drop"].drop_nulls().unique(maintain_order=True):
            drop(reason, pl.col("drop") == reason)

    for reason, condition in task.member.drops.items():
        drop(reason, condition(partial(tag_column, read)))
    # The rows that a copy lacks cannot be filtered.
    total = len(table) + task.benchmark.size_with(len(read)) - len(read)
    drop_faults()
    if task.member.sample:
        drop("outside the protocol's sample", ~sample(task, table, task.member.sample, _PROTOCOL_SEED))
        total = min(total, task.member.sample)
    if task.limit:
        drop("outside the limit", ~sample(task, table, task.limit, seed))
    problems = pl.concat([pl.Series(dtype=pl.String), *map(_check_images, table.iter_slices())])
    table = table.with_columns(problem=problems, drop=pl.when(problems.is_not_null()).then(pl.lit(BAD_IMAGE)))
    drop_faults()

    if table.is_empty():
        reasons = "; ".join(f"{reason}: {count}" for reason, count in (+drops).items())
        raise VevError(f"No item is left ({reasons}). {failures[0].message if failures else _REMEDY}")
    without_image = int(table["lacks_image"].sum())
    table = repeat_for_samples(task, with_looks(task, untag_partial_groups(table, read, task.metrics), seed))
    summary = ItemSummary(len(table), total * task.samples, table["cluster"].n_unique(), dict(drops), without_image)
    return Partition(summary, table, failures)


def _check_images(table: pl.DataFrame) -> pl.Series:
    def problem(image: ImageRef) -> str | None:
        try:
            image.open()
        except VevError as error:
            name = "" if image.path.name == image.digest else f" ({image.path})"
            return f"{str(error).rstrip('.')}{name}. Replace it, or remove the row."
        return None

    rows = list(images_of(table))
    distinct = list({image for row in rows for image in row})
    with ThreadPoolExecutor() as pool:
        problems = dict(zip(distinct, pool.map(problem, distinct), strict=True))
    return pl.Series([next(filter(None, map(problems.get, row)), None) for row in rows], dtype=pl.String)
