"""Everything that should shake a reader's trust in a figure, in words."""

from collections.abc import Iterator, Sequence

from vev_assets.pipeline.checks import check_items, check_raw
from vev_assets.pipeline.contamination import is_checked, training_index
from vev_assets.pipeline.items import items
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictions import LOW_SHARE
from vev_assets.pipeline.raw import raw_benchmark
from vev_assets.pipeline.run import Evaluation, prepare
from vev_assets.pipeline.workspace import Workspace

_FEW_CLUSTERS = 30
_MANY = 0.1  # of a benchmark's items


def cautions(workspace: Workspace, evaluations: Sequence[Evaluation]) -> list[str]:
    prepared = prepare(workspace)
    said = [*_on_data(workspace)]
    for evaluation in evaluations:
        tasks = [task for task in prepared.tasks if task.key in evaluation.scores]
        if tasks and not is_checked(workspace, evaluation.checkpoint):
            why = (
                "a corpus failed"
                if workspace.plan.checkpoints[evaluation.checkpoint].trained_on
                else "it has no `trained_on`"
            )
            said.append(f"{evaluation.checkpoint}: contamination not checked, since {why}.")
        for task in tasks:
            said += _on_cell(task, evaluation)
        said += _on_cues(evaluation, evaluations[0])
    return list(dict.fromkeys(said))


def _on_data(workspace: Workspace) -> Iterator[str]:
    prepared, few = prepare(workspace), []
    for task in prepared.tasks:
        table = items(workspace, task)
        checks = [*check_raw(raw_benchmark(workspace, task.name)), *check_items(task, table)]
        # The other checks fail only on rows that are listed among the failures.
        yield from (c.description for c in checks if not c.passed and c.name in ("expected_row_count", "whole_groups"))
        if task.suite and task.suite.max_side not in (None, task.max_side):
            yield f"{task.label}: capped at {task.max_side} pixels, below the protocol's {task.suite.max_side}."
        if table.facts["clusters"] < _FEW_CLUSTERS:
            few.append(f"{task.label} has {table.facts['clusters']}")
    if few:
        yield f"With fewer than {_FEW_CLUSTERS} clusters, intervals are rough: {', '.join(few)}."
    for corpus in prepared.corpora:
        if count := training_index(workspace, corpus).facts["unreadable"]:
            yield f"corpus {corpus}: {count:,} unreadable files were skipped. contamination.json lists them."


def _on_cell(task: Task, evaluation: Evaluation) -> Iterator[str]:
    predicted, scored = evaluation.predictions[task.key].facts, evaluation.scores[task.key].facts
    cell, rows = f"{evaluation.checkpoint} on {task.label}", predicted["rows"]
    if predicted["low_share"] > _MANY * rows:
        yield (
            f"{cell}: on {predicted['low_share']:,} of {rows:,} items, under {LOW_SHARE:.0%} of the probability fell "
            f"on the candidates (mean {predicted['mean_share']:.1%}), so the logits say little. Try another `cue`."
        )
    if predicted["truncated"]:
        yield f"{cell}: {predicted['truncated']:,} replies were cut off. Raise `max_new_tokens`."
    if predicted["fallback"]:
        yield (
            f"{cell}: {predicted['fallback_rows']:,} of {rows:,} items took a slower path, which changes no figure: "
            f"{predicted['fallback']}."
        )
    if scored["unparsed"]:
        yield f"{cell}: {scored['unparsed']:,} replies could not be read, and count as wrong."


def _on_cues(evaluation: Evaluation, baseline: Evaluation) -> Iterator[str]:
    for key in (key for key in evaluation.predictions if key in baseline.predictions):
        for kind, cue in evaluation.predictions[key].facts["cues"].items():
            if cue["text"] != (other := baseline.predictions[key].facts["cues"][kind]["text"]):
                yield f"{evaluation.checkpoint}: its {kind} cue is {cue['text']!r}, but the baseline's is {other!r}."
