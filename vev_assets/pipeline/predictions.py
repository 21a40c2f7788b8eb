"""The `predictions` step: one checkpoint on any number of benchmarks, with at most one model load."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from statistics import fmean

import polars as pl

from vev_assets.core.errors import Failure, VevError
from vev_assets.core.items import Kind
from vev_assets.core.requests import Prediction, Request
from vev_assets.models.protocol import Outcome
from vev_assets.pipeline.item_table import images_of, items_of
from vev_assets.pipeline.items import items
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictor import Predictor
from vev_assets.pipeline.remembering import remember
from vev_assets.pipeline.workspace import Workspace
from vev_assets.prompts.cues import Cue, choose_cue, probes
from vev_assets.prompts.questions import build_request
from vev_assets.report.contents import Work
from vev_assets.sources.images import ImageStore
from vev_assets.store.parts import Part
from vev_assets.store.predictions import PREDICTION_SCHEMA

LOW_SHARE = 0.5
_FAULTS_LISTED = 100
CELL_SCHEMA = pl.Schema({"id": pl.String(), "cue": pl.String(), **PREDICTION_SCHEMA, "error": pl.String()})


def predictions(workspace: Workspace, predictor: Predictor, tasks: Sequence[Task]) -> dict[tuple[str, str], Part]:
    """A part for each task's key, row for row with its items."""
    tables = [items(workspace, task) for task in tasks]
    cues = _cues(workspace, predictor, {kind for table in tables for kind in _closed_kinds(table)})

    parts, stale = {}, {}
    for task, table in zip(tasks, tables, strict=True):
        own_cues = {kind.value: asdict(cues[kind]) for kind in _closed_kinds(table)}
        facts = {**predictor.provenance, "cues": own_cues, "max_side": task.max_side}
        inputs = [table.version, facts, task.max_new_tokens]
        part = workspace.fresh("predictions", [*task.key, predictor.checkpoint], inputs)
        if part and not part.failures:
            parts[task.key] = part
            predictor.work += Work(requests_cached=len(part.frame))
        else:
            stale[task.key] = (task, table.frame, facts, inputs, _requests(workspace, task, cues))

    outcomes = iter(predictor.answer([request for *_, requests in stale.values() for request in requests]))
    for task, frame, facts, inputs, requests in stale.values():
        cell = _tabulate(frame["id"], requests, [next(outcomes) for _ in requests])
        faults = frame.select("origin", error=cell["error"]).drop_nulls()
        subject = f"{predictor.checkpoint} on {task.label}"
        failures = [Failure(subject, f"{origin}: {error}") for origin, error in faults.head(_FAULTS_LISTED).rows()]
        if len(faults) > _FAULTS_LISTED:
            more = f"{len(faults) - _FAULTS_LISTED:,} more requests failed: see `error` in predictions.jsonl."
            failures.append(Failure(subject, more))
        part = Part(cell, facts | _summary(cell), failures)
        parts[task.key] = workspace.keep("predictions", [*task.key, predictor.checkpoint], inputs, part)
    remember(workspace, predictor.checkpoint, tasks, {kind.value: asdict(cue) for kind, cue in cues.items()})
    return parts


def _closed_kinds(table: Part) -> list[Kind]:
    return [kind for kind in (Kind.CHOICE, Kind.NOUL) if (table.frame["kind"] == kind).any()]


def _cues(workspace: Workspace, predictor: Predictor, kinds: Collection[Kind]) -> dict[Kind, Cue]:
    baseline, own = workspace.plan.baseline, workspace.plan.checkpoints[predictor.checkpoint]
    if predictor.entry.kept and (record := predictor.entry.record):
        return {kind: Cue(**record.cues[kind]) for kind in kinds if kind in record.cues} | {
            kind: Cue("", "never asked") for kind in kinds if kind not in record.cues
        }
    cues = {kind: Cue(text, "set in vev.toml") for kind in kinds if (text := getattr(own.cue, kind)) is not None}
    open_kinds = sorted(set(kinds) - set(cues))
    if own.factory:  # an answer head has no opening words, and may know no class of the probes
        return cues | dict.fromkeys(open_kinds, Cue("", "a factory is not probed"))
    preferred: Mapping[Kind, Cue] = {}
    if open_kinds and predictor.checkpoint != baseline:
        with (
            suppress(VevError, OSError),
            closing(Predictor(workspace, baseline)) as base,
        ):  # it is reported in its own turn
            preferred = _cues(workspace, base, open_kinds)
    images = ImageStore(workspace.home.cache("images"))

    def probe(kind: Kind) -> Cue:
        def share_with(cue: str) -> float:
            outcomes = predictor.answer(probes(kind, cue, images.add), probing=True)
            if errors := [outcome for outcome in outcomes if isinstance(outcome, str)]:
                raise VevError(f"The model fails on a built-in probe question. {errors[0]}")
            return fmean(outcome.share or 0.0 for outcome in outcomes if isinstance(outcome, Prediction))

        baseline_cue = preferred[kind].text if kind in preferred else None
        return workspace.once(("cue", predictor.checkpoint, kind), lambda: choose_cue(share_with, baseline_cue))

    return cues | {kind: probe(kind) for kind in open_kinds}


def _requests(workspace: Workspace, task: Task, cues: Mapping[Kind, Cue]) -> list[Request]:
    """Most checkpoints have the same cues, and so the same requests."""

    def build() -> list[Request]:
        table = items(workspace, task).frame
        return [
            build_request(
                item.prompt,
                images,
                item.candidates,
                max_side=task.max_side,
                cue=cues[item.kind].text if item.candidates else "",
                max_new_tokens=task.max_new_tokens,
            )
            for item, images in zip(items_of(table), images_of(table), strict=True)
        ]

    return workspace.once(("requests", task.key, *sorted((kind, cue.text) for kind, cue in cues.items())), build)


def _tabulate(ids: Iterable[str], requests: Sequence[Request], outcomes: Sequence[Outcome]) -> pl.DataFrame:
    rows = [
        {"id": id_, "cue": request.cue, "request_key": request.key}
        | ({"error": outcome} if isinstance(outcome, str) else vars(outcome))
        for id_, request, outcome in zip(ids, requests, outcomes, strict=True)
    ]
    return pl.DataFrame(rows, schema=CELL_SCHEMA)


def _summary(cell: pl.DataFrame) -> dict[str, object]:
    return cell.select(
        rows=pl.len(),
        failed=pl.col("error").count(),
        truncated=pl.col("truncated").sum(),
        mean_share=pl.col("share").mean(),
        low_share=(pl.col("share") < LOW_SHARE).sum(),
        mean_image_tokens=pl.col("image_tokens").mean(),
        max_image_tokens=pl.col("image_tokens").max(),
        seconds=pl.col("seconds").sum(),
        fallback_rows=pl.col("fallback").count(),
        fallback=pl.col("fallback").drop_nulls().first(),
    ).row(0, named=True)
