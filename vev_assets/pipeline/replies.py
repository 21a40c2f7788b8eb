"""`vev score`: score replies that another tool recorded, with no model and no images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from vev_assets.benchmarks import built_in
from vev_assets.benchmarks.base import Benchmark
from vev_assets.benchmarks.own import own_table
from vev_assets.core.errors import VevError, excerpt, suggest
from vev_assets.core.items import UNSCORED, Item, Status
from vev_assets.pipeline.home import Home
from vev_assets.pipeline.item_table import REPEATED_ID, items_of, leave_partial_groups, tabulate_rows
from vev_assets.pipeline.scores import tabulate_scores, to_rows
from vev_assets.pipeline.settings import load_settings
from vev_assets.report.replies import ScoredReplies
from vev_assets.sources.rows import Row, as_text
from vev_assets.stats.bootstrap import estimate
from vev_assets.stats.breakdown import slices

_REPLY_COLUMNS = ("prediction", "text")  # VLMEvalKit's and LLaVA's
_ID_COLUMNS = ("id", "index", "question_id")
_FAILED_CALL = "Failed to obtain answer"
_MISMATCHES_TOLERATED = 0.1  # releases of a benchmark mend a few rows; more means that the ids name other items


@dataclass
class Matched:
    replies: dict[str, str] = field(default_factory=dict)  # by item id
    counts: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)


def score_replies(home: Home, name: str, path: Path, copy: Path | None = None) -> ScoredReplies:
    benchmark, copy, configured = _find_benchmark(home, name, copy)
    rows = list(benchmark.reply_rows(path))
    if not any(column in row.cells for row in rows for column in _REPLY_COLUMNS):
        raise VevError(f"{path} has no replies. It needs rows with `id` and `prediction`.")
    self_contained = copy is None and any(row.get("question") and row.get("answer") for row in rows)
    if self_contained:
        gold = [row for row in rows if not row.fault]
    elif source := copy or configured:
        gold = list(benchmark.rows(source))
    else:
        raise VevError(f"{path} holds no gold answers. Give --path with a local copy of {benchmark.name}.")

    read = tabulate_rows(benchmark, gold, images=None)
    faults = read.drop_nulls("problem").remove(pl.lit(self_contained) & (pl.col("drop") == REPEATED_ID))
    table = leave_partial_groups(read.filter(pl.col("drop").is_null()), read, benchmark.metrics)
    problems = [f"{origin}: {problem}" for origin, problem in faults.select("origin", "problem").iter_rows()]
    if table.is_empty():
        raise VevError(problems[0] if problems else f"{copy or configured} holds no rows. Check the path.")
    items = {item.id: item for item in items_of(table)}
    names = {alias: id_ for row, id_ in zip(gold, read["id"], strict=True) for alias in benchmark.aliases(row) if alias}
    own_ids = dict(zip((row.where for row in gold), read["id"], strict=True)) if self_contained else {}
    matched = _match(benchmark, rows, items, {**names, **{id_: id_ for id_ in items}}, own_ids)
    if not matched.replies:
        raise VevError(
            f"No reply in {path} can be scored: {'; '.join(matched.warnings[:2])} "
            f"The ids of {benchmark.name} look like {next(iter(items))!r}."
        )

    scores = [
        benchmark.score_reply(item, matched.replies[id_]) if id_ in matched.replies else UNSCORED
        for id_, item in items.items()
    ]
    scored = to_rows(table, tabulate_scores(items, scores))
    figures = {metric: found for metric in benchmark.metrics if (found := estimate(metric, scored))}
    sliced: dict[str, dict[str, dict[str, float]]] = {}
    for tag, value, inside in slices(scored, benchmark.slices):
        for metric in benchmark.metrics:
            if metric.sliced and (found := estimate(metric, inside, draws=0)):
                sliced.setdefault(tag, {}).setdefault(value, {})[metric.name] = found.value
    total = max(benchmark.size or 0, len(read) - int((read["drop"] == REPEATED_ID).sum()))
    return ScoredReplies(
        benchmark=benchmark.name,
        estimates={metric.name: found for metric, found in figures.items()},
        units={metric.name: metric.unit for metric in figures},
        slices=sliced,
        n=len(matched.replies),
        total=total,
        missing=(total if self_contained else len(items)) - len(matched.replies),
        unparsed=sum(score.status is Status.UNPARSED for score in scores),
        unknown=matched.counts["unknown"],
        repeated=matched.counts["repeated"],
        failed=matched.counts["failed"],
        warnings=matched.warnings,
        errors=[*problems, *(f"{row.where}: {row.fault}" for row in rows if row.fault)],
    )


def _find_benchmark(home: Home, name: str, copy: Path | None) -> tuple[Benchmark, Path | None, Path | None]:
    """The benchmark, the copy that must give its answers, and one that may."""
    if name not in built_in() and Path(name).is_file():
        return own_table(Path(name).stem), Path(name), None
    paths = {key: home.resolve(own.path) for key, own in load_settings(home.settings).benchmarks.items() if own.path}
    if benchmark := built_in().get(name):
        if callable(benchmark.source) and name not in paths:
            paths[name] = home.downloads / name
            benchmark.source(paths[name])
        return benchmark, copy, paths.get(name)
    if name in paths:
        return own_table(name), copy or paths[name], None
    raise VevError(f"{name!r} is neither a benchmark nor a table's file. {suggest(name, [*built_in(), *paths])}")


def _match(
    benchmark: Benchmark, rows: Sequence[Row], items: dict[str, Item], ids: dict[str, str], own_ids: dict[str, str]
) -> Matched:
    """Join each reply to its item. `ids` is by any name of an item, `own_ids` by the row that defined it."""
    matched, examples, seen = Matched(), dict[str, Row](), set()

    def note(kind: str, row: Row) -> None:
        matched.counts[kind] += 1
        examples.setdefault(kind, row)

    for row in (row for row in rows if not row.fault):
        names = (*benchmark.aliases(row), row.id(*_ID_COLUMNS))
        item = items.get(own_ids.get(row.where) or next((ids[name] for name in names if name in ids), ""))
        reply = next((as_text(row.cells[column]) for column in _REPLY_COLUMNS if column in row.cells), None)
        if item is None:
            note("unknown", row)
        elif item.id in seen:
            note("repeated", row)
        elif reply is None or _FAILED_CALL in reply:
            note("failed", row)
        else:
            seen.add(item.id)
            matched.replies[item.id] = reply
            if not own_ids and not _asks_the_same(row, item):
                note("mismatched", row)

    if matched.counts["mismatched"] > _MISMATCHES_TOLERATED * len(seen):
        raise VevError(
            f"{examples['mismatched'].where}: its question is not the one with that id in the local copy, nor are "
            f"{matched.counts['mismatched'] - 1:,} more. Give the copy that these replies were made on."
        )
    meanings = {
        "unknown": "name no known item, and are left out",
        "repeated": "repeat an item, whose first reply counts",
        "failed": "are failed calls, and stay unscored",
        "mismatched": "word their question otherwise than the local copy",
    }
    for kind, row in examples.items():
        first = f"{row.where}, id {excerpt(row.id(*_ID_COLUMNS))!r}"
        matched.warnings.append(f"{matched.counts[kind]:,} rows {meanings[kind]} (the first: {first}).")
    return matched


def _asks_the_same(row: Row, item: Item) -> bool:
    """Tools add hints, options and instructions, so only the start of the question is looked for."""
    asked = "".join(row.get("question", "prompt").casefold().split())
    start = item.question.partition("?")[0][:40]
    return not asked or "".join(start.casefold().split()) in asked
