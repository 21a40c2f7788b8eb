"""Note what differs between two checkpoints besides their weights, and what a comparison leaves out."""

from collections.abc import Iterator, Sequence

from vev_assets.core.names import counted, n_of
from vev_assets.pipeline.analysis.evidence import Paired
from vev_assets.pipeline.results import Evaluation, Results
from vev_assets.prompts.prompting import describe_difference
from vev_assets.report.schema import WEIGHTED, stopped_note
from vev_assets.stats.reply_formats import LEAST_SHIFT, describe_shift

ALL_FLAGGED = "every item is flagged"


def condition_notes(pair: Paired, first: Evaluation, second: Evaluation) -> Iterator[str]:
    """Yield the notes on one task."""
    task = pair.task
    yield from second.describe_cue_changes(first, task.key)
    if pair.metric:
        before, after = (side.cells[task.key].predictions.answered_by for side in (first, second))
        if before != after:
            yield f"by {after} against {before}".replace("logits", "answer probabilities")
        if difference := describe_difference(*(side.cells[task.key].predictions.prompting for side in (first, second))):
            yield f"under different prompts ({difference})"
        old, new = (side.cells[task.key].scores for side in (first, second))
        if change := describe_shift(old.forms, new.forms):
            yield f"the format of its replies changed on {task.name} ({change})"
        elif min(pair.unread) >= LEAST_SHIFT:
            yield f"{min(pair.unread):.0%} or more of the replies of both have no readable answer on {task.name}"
        if task.is_official and (old.formats or new.formats):
            yield "by the official rule on the raw replies"
        if extractor := new.extractor or old.extractor:
            yield f"{task.name} partly read by the judge {extractor}"
        if not all(side.cells[task.key].predictions.prompt for side in (first, second)):
            yield f"{task.name}'s prompts may differ"
        if pair.by_rule:
            yield f"{task.name} by rule only, since the two have no judge in common"
        elif task.metrics[0].judged:
            yield f"{task.name} judged by {new.judge}"
        if withheld := new.withheld:
            yield f"{task.name} without {counted(withheld, 'item')} that may not be scored"
        if pair.domain:
            yield f"on the held-out {pair.domain} alone"


def sample_notes(results: Results, pair: Paired) -> list[str]:
    table = results.items(pair.task).meta if pair.metric else None
    if not table or (rows := table.rows - pair.deferred) >= table.total:
        return []
    return [stopped_note(rows, table.total) if pair.deferred else f"on {n_of(rows, table.total)} items"]


def overall_notes(results: Results, pairs: Sequence[Paired], first: Evaluation, second: Evaluation) -> Iterator[str]:
    """Yield the notes that bear on every task."""
    new_dtype, old_dtype = (side.provenance.dtype if side.provenance else None for side in (second, first))
    if new_dtype and old_dtype and new_dtype != old_dtype:
        yield f"in {new_dtype} against {old_dtype}"
    new_engine, old_engine = (side.provenance.engine if side.provenance else None for side in (second, first))
    if new_dtype and old_dtype and new_engine != old_engine:
        yield f"in {new_engine or 'the built-in engine'} against {old_engine or 'the built-in engine'}"
    compared = [pair.task for pair in pairs if pair.is_possible]
    checked = {
        side.checkpoint: results.findings.is_checked(results.trained_on(side), compared) for side in (first, second)
    }
    if any(checked.values()):
        yield from (f"{name} was not checked for contamination" for name in checked if not checked[name])


def weight_notes(results: Results) -> Iterator[str]:
    if weights := {name: weight for name, weight in results.plan.settings.run.weights.items() if weight != 1}:
        yield f"{WEIGHTED} ({', '.join(f'{name} {weight:g}' for name, weight in weights.items())})"
