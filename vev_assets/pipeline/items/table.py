"""Convert items to a polars table, and back."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from vev_assets.benchmarks.base import IMAGE_TAG, LOST_IMAGE, TEXT_ONLY, Benchmark
from vev_assets.core.errors import VevError, excerpt
from vev_assets.core.hashing import digest_bytes
from vev_assets.core.images import ImageRef
from vev_assets.core.items import NO, YES, Item, Kind, Video
from vev_assets.core.limits import TEXT_CHARACTERS, too_long
from vev_assets.core.names import counted
from vev_assets.pipeline.items.image_budget import fit_to_budget
from vev_assets.sources.images import ImageStore, UnreadableImageError
from vev_assets.sources.replies import ID_COLUMNS
from vev_assets.sources.rows import Row
from vev_assets.stats.metrics import Metric

TAG = "tag:"  # the prefix of a tag's column
WORDING = "wording:"  # the prefix of the column of an alternative prompt
FIELD = "field:"  # the prefix of a source's column that a template names
SAMPLE = "sample"  # the column that numbers an item's samples from 0, if it has several
LOOK = "look"  # the column that numbers, from 0, the first of a quick run's samples that holds an item

# These are the reasons for dropping a row. All but the last two are errors.
UNREADABLE_ROW = "unreadable row"
REPEATED_ID = "repeated id"
STRAY_ANSWER = "answer outside the options"
BAD_IMAGE = "unreadable image"
IMAGE_NOT_IN_COPY = "image not in this copy"
OUTSIDE = "no part of the benchmark"

ITEM_SCHEMA = {
    "id": pl.String(),
    "kind": pl.String(),
    "question": pl.String(),
    "prompt": pl.String(),
    "answer": pl.String(),
    "answers": pl.List(pl.String),
    "labels": pl.List(pl.String),
    "options": pl.List(pl.String),
    "images": pl.List(pl.String),
    "image_paths": pl.List(pl.String),
    "examples": pl.Int64(),
    "parts": pl.String(),
    "target": pl.String(),
    "over_budget": pl.Boolean(),
    "cluster": pl.String(),
    "faulty_key": pl.Boolean(),
    "origin": pl.String(),
}
CANDIDATES = pl.when(pl.col("kind") == Kind.NOUL).then(pl.lit([YES, NO])).otherwise("labels")  # as `Item.candidates`
_RAW_COLUMNS = {
    "least_group_size": pl.Int64(),
    "aliases": pl.List(pl.String),
    "lacks_image": pl.Boolean(),
    "drop": pl.String(),
    "problem": pl.String(),
}
_ROWS_AT_ONCE = 20_000


def tabulate_rows(
    benchmark: Benchmark, rows: Iterable[Row], images: ImageStore | None, fields: Sequence[str] = ()
) -> pl.DataFrame:
    """Tabulate every row, good or not. `drop` says why it cannot be an item, and `problem` says what to mend.

    With no image store, images are left alone. `fields` names the columns to keep for templates.
    """
    frames, origins = [pl.DataFrame(schema={**ITEM_SCHEMA, **_RAW_COLUMNS})], dict[str, str]()
    records = (_tabulate_row(benchmark, row, images, origins) | field_columns(row, fields, FIELD) for row in rows)
    while batch := list(itertools.islice(records, _ROWS_AT_ONCE)):
        extra = {name: pl.String() for record in batch for name in record if name.startswith((TAG, WORDING, FIELD))}
        frames.append(pl.DataFrame(batch, schema={**ITEM_SCHEMA, **_RAW_COLUMNS, **extra}))
    return pl.concat(frames, how="diagonal")


def field_columns(row: Row, fields: Sequence[str], prefix: str = "") -> dict[str, str]:
    return {prefix + name: row.get(name) for name in fields if name in row.cells}


def _tabulate_row(benchmark: Benchmark, row: Row, images: ImageStore | None, origins: dict[str, str]) -> dict[str, Any]:
    record: dict[str, Any] = {"origin": row.where, "aliases": benchmark.aliases(row)}
    if not row.fault and not benchmark.includes(row):
        return record | {"id": row.id(*ID_COLUMNS), "drop": OUTSIDE}
    try:
        if row.fault:
            raise VevError(row.fault)
        item = benchmark.item(row)
        if not item.id:
            raise VevError("it has no id. Give every row one.")
        if max(map(len, (item.id, item.prompt, item.answer, *filter(None, item.tags.values())))) > TEXT_CHARACTERS:
            raise VevError(too_long("its text", TEXT_CHARACTERS) + ".")
    except VevError as error:
        return record | {"drop": UNREADABLE_ROW, "problem": str(error)}
    record |= _item_columns(item, is_worded=not benchmark.classes)
    record["least_group_size"] = benchmark.least_group_size(item)
    if benchmark.size is None and not item.cluster:  # It stands where the images themselves are not read.
        record["cluster"] = _cluster_by_names(item)
    if images:
        record |= _image_columns(item, images, benchmark, row.get(LOST_IMAGE))
    record |= _find_fault(item, origins)
    origins.setdefault(item.id, record["origin"])
    return record


def untag_partial_groups(kept: pl.DataFrame, read: pl.DataFrame, metrics: Iterable[Metric]) -> pl.DataFrame:
    """Clear the tag of each group that lacks a member, and so is easier, or that the bootstrap would split."""
    for column in {TAG + metric.group for metric in metrics if metric.group} & set(kept.columns):
        sizes = dict(read.filter(pl.col("drop").ne_missing(REPEATED_ID)).group_by(column).len().iter_rows())
        needed = pl.max_horizontal(pl.col(column).replace_strict(sizes, default=0), "least_group_size")
        is_whole = (pl.len().over(column) >= needed) & (pl.col("cluster").n_unique().over(column) == 1)
        kept = kept.with_columns(pl.when(is_whole).then(column).alias(column))
    return kept.drop(*_RAW_COLUMNS, cs.starts_with(WORDING))


def items_of(table: pl.DataFrame, benchmark: Benchmark) -> Iterator[Item]:
    """Yield the items without their images, as a scorer needs them."""
    classes = benchmark.classes
    for row in table.iter_rows(named=True):
        yield Item(
            id=row["id"],
            kind=Kind(row["kind"]),
            question=row["question"],
            prompt=classes.prompt if classes else row["prompt"],
            answer=row["answer"],
            answers=tuple(row["answers"]),
            options=classes.options if classes else dict(zip(row["labels"], row["options"], strict=True)),
            cluster=row["cluster"],
            tags={name.removeprefix(TAG): value for name, value in row.items() if name.startswith(TAG) and value},
            faulty_key=row["faulty_key"],
            parts=tuple(json.loads(row["parts"])) if row["parts"] else (),
            target=json.loads(row["target"]) if row["target"] else {},
            over_budget=bool(row["over_budget"]),
        )


def describe_text_only(table: pl.DataFrame) -> list[str]:
    """Return a sentence that counts the items with no image, if there are any."""
    count = (table[TAG + IMAGE_TAG] == TEXT_ONLY).sum() if TAG + IMAGE_TAG in table.columns else 0
    if not count:
        return []
    verb = "has" if count == 1 else "have"
    return [f"{count:,} of {counted(len(table), 'item')} {verb} no image: the model gets only text."]


def without_need_of_images(read: pl.DataFrame) -> pl.DataFrame:
    """Restore the rows that were dropped for an absent image, which scoring recorded replies does not need."""
    excused = pl.col("lacks_image") & pl.col("drop").is_in([BAD_IMAGE, IMAGE_NOT_IN_COPY])
    return read.with_columns(pl.when(excused).then(None).otherwise(name).alias(name) for name in ("drop", "problem"))


def pack_columns(frame: pl.DataFrame, prefix: str, name: str) -> pl.DataFrame:
    """Pack the columns with this prefix, which differ between benchmarks, into one column of structs."""
    if not any(column.startswith(prefix) for column in frame.columns):
        return frame
    columns = cs.starts_with(prefix)
    fields = columns.name.map(lambda column: column.removeprefix(prefix))
    return frame.with_columns(pl.struct(fields).alias(name)).drop(columns)


def up_to(table: pl.DataFrame, look: int | None) -> pl.DataFrame:
    """Return the rows in a quick run's sample. With no look, that is all."""
    return table if look is None else table.filter(pl.col(LOOK) <= look)


def images_of(table: pl.DataFrame) -> Iterator[list[ImageRef]]:
    for digests, paths in table.select("images", "image_paths").iter_rows():
        yield [ImageRef(digest, Path(path)) for digest, path in zip(digests, paths, strict=True)]


def _item_columns(item: Item, *, is_worded: bool) -> dict[str, Any]:
    worded = {"prompt": item.prompt, "labels": [*item.options], "options": [*item.options.values()]}
    return {
        "id": item.id,
        "kind": item.kind.value,
        "question": item.question,
        "answer": item.answer,
        "answers": list(item.answers),
        **(worded if is_worded else {}),
        **{WORDING + name: prompt for name, prompt in item.wordings.items()},
        "examples": item.examples,
        "target": json.dumps(item.target) if item.target else None,
        "cluster": item.cluster or item.id,
        "faulty_key": item.faulty_key,
        **{TAG + name: value or None for name, value in item.tags.items()},
    }


def _cluster_by_names(item: Item) -> str:
    """Return a cluster that the rows which name or hold the same images share."""
    names = [image if isinstance(image, bytes) else repr(image).encode() for image in item.images[item.examples :]]
    return "+".join(digest_bytes(name)[:16] for name in names) or item.id


def _image_columns(item: Item, store: ImageStore, benchmark: Benchmark, why_lost: str) -> dict[str, Any]:
    def absent(problem: str) -> dict[str, Any]:
        why = {"drop": BAD_IMAGE, "problem": problem} if benchmark.size is None else {"drop": IMAGE_NOT_IN_COPY}
        return {"images": [], "image_paths": [], "lacks_image": True, **why}

    if len(item.images) == item.examples and not item.parts and item.tags.get(IMAGE_TAG) != TEXT_ONLY:
        return absent(why_lost or "`image` is empty or missing. Fill it in, or remove the row.")
    try:
        item = fit_to_budget(item, benchmark.budget, store) if benchmark.budget else item
        refs = [store.add(image) for image in item.images if not isinstance(image, Video)]
    except UnreadableImageError as error:
        return absent(str(error)) if error.is_absent else {"drop": BAD_IMAGE, "problem": str(error)}
    digests = [ref.digest for ref in refs]
    cluster = item.cluster or "+".join(digest[:16] for digest in digests[item.examples :]) or item.id
    laid_out = {"examples": item.examples, "parts": json.dumps(item.parts), "over_budget": item.over_budget}
    paths = [str(ref.path) for ref in refs]
    return {"images": digests, "image_paths": paths, "cluster": cluster, **(laid_out if item.parts else {})}


def _find_fault(item: Item, origins: Mapping[str, str]) -> dict[str, str]:
    if item.id in origins:
        return {"drop": REPEATED_ID, "problem": f"the id {item.id!r} is taken by {origins[item.id]}. Give it its own."}
    if item.kind is not Kind.OPEN and item.answer not in item.candidates and not item.faulty_key:
        offered = ", ".join(f"{label} ({excerpt(text, 20)})" for label, text in item.options.items()) or "Yes, No"
        problem = f"the answer {excerpt(item.answer)!r} is not among the options: {excerpt(offered, 200)}. Correct it."
        return {"drop": STRAY_ANSWER, "problem": problem}
    return {}
