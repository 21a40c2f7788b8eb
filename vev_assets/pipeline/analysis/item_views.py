"""Make the views of items that a person looks at: the prompt, thumbnails, and each checkpoint's answer."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from vev_assets.core.errors import VevError, excerpt
from vev_assets.core.images import ImageRef, decode
from vev_assets.core.items import Item, Status
from vev_assets.pipeline.items.table import images_of, items_of
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictions.requests import prompt_requests
from vev_assets.pipeline.scores.table import MEASURE
from vev_assets.report.examples import Answer, ItemView, Picture
from vev_assets.stats.breakdown import TAG_SEPARATOR
from vev_assets.stats.readings import READ_DIFFERENTLY

LEFT_OUT = "Left out by the settings"


def item_views(
    task: Task, table: pl.DataFrame, answers: Mapping[str, pl.DataFrame], measure: str | None = None
) -> Iterator[ItemView]:
    """Yield a view of each of these items, with its pictures only named.

    `answers` has each checkpoint's predictions, with their scores. `measure` stands in for each score's value.
    """
    is_wanted = pl.col("id").is_in(table["id"].implode())
    rows = {name: {row["id"]: row for row in frame.filter(is_wanted).to_dicts()} for name, frame in answers.items()}
    benchmark, requests = task.benchmark, prompt_requests(task, table, {})
    for item, images, request in zip(items_of(table, benchmark), images_of(table), requests, strict=True):
        parts = request.turns[-1].parts
        yield ItemView(
            task.name,
            task.suite_name,
            item.id,
            {name: value.replace(TAG_SEPARATOR, ", ") for name, value in item.tags.items()},
            categories_of(task, item),
            "".join(part if isinstance(part, str) else f"[image {images.index(part) + 1}]" for part in parts),
            gold_of(item),
            [Picture(str(image.path), absent=LEFT_OUT) for image in images],
            benchmark.shapes(item, None) if benchmark.shapes else [],
            [_answer(task, item, name, by_id[item.id], measure) for name, by_id in rows.items() if item.id in by_id],
        )


def add_pictures(card: ItemView, images: Sequence[ImageRef], side: int, most: int) -> ItemView:
    """Add thumbnails of at most the last `most` images, since the first may be a worked example's."""
    pictures = [Picture(named.name, absent="Not shown") for named in card.pictures]
    for index in range(max(0, len(images) - most), len(images)):
        pictures[index] = picture(pictures[index].name, images[index], side if len(images) == 1 else side // 2)
    return replace(card, pictures=pictures)


def picture(name: str, image: ImageRef | bytes | None, side: int) -> Picture:
    try:
        if image is None:
            raise VevError("it is gone")
        opened = decode(image) if isinstance(image, bytes) else image.open()
    except VevError:
        return Picture(name, absent="Not at hand")
    opened.thumbnail((side, side))
    opened.save(buffer := io.BytesIO(), "WEBP", quality=60, method=2)
    return Picture(name, f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}", opened.size)


def categories_of(task: Task, item: Item) -> list[str]:
    values = ((tag, value) for tag in task.benchmark.slices for value in item.tags.get(tag, "").split(TAG_SEPARATOR))
    return [category_label(task, tag, value) for tag, value in values if value]


def category_label(task: Task, tag: str, value: str) -> str:
    """Return a name that tells one breakdown's value from the same value in another."""
    return value if tag == task.benchmark.slices[0] else f"{tag}: {value}"


def gold_of(item: Item) -> str:
    if item.answer in item.answers and item.answer not in item.options:
        return " | ".join(dict.fromkeys(item.answers))
    return with_option_text(item, item.answer)


def with_option_text(item: Item, answer: str) -> str:
    option = item.options.get(answer)
    return f"{answer}. {option}" if option and option != answer else answer


def _answer(task: Task, item: Item, checkpoint: str, row: Mapping[str, Any], measure: str | None) -> Answer:
    probabilities = [(row["extracted"], row["confidence"])] if row["confidence"] is not None else []
    if row["logits"] is not None and len(row["logits"]) == len(item.candidates):
        weights = np.exp(np.array(row["logits"]) - max(row["logits"]))
        probabilities = list(zip(item.candidates, (weights / weights.sum()).tolist(), strict=True))
    value, draw = row.get(MEASURE + measure) if measure else row["value"], task.benchmark.shapes
    status = "not asked, since a quick run stopped early" if row["status"] == Status.DEFERRED else row["status"]
    return Answer(
        checkpoint,
        value,
        "scored" if value is not None and row["value"] is None else status,
        row["text"],
        sorted(probabilities, key=lambda pair: -pair[1]),
        row["extracted"],
        row["cue"],
        bool(row["truncated"]),
        row["error"],
        draw(item, row["extracted"]) if draw and row["extracted"] else [],
        row.get("form"),
        _official(row) if row.get(MEASURE + READ_DIFFERENTLY) and not task.is_official else None,
    )


def _official(row: Mapping[str, Any]) -> str:
    read = "finds no answer" if row["official_status"] == Status.UNPARSED else "reads it differently"
    if row["official_extracted"] and row["official_extracted"] != row["text"]:
        read = f"reads {excerpt(row['official_extracted'])!r}"
    return f"the official rule {read}, and gives {row['official_value']:.3g}"
