"""Find what bears on a comparison besides its figures. The report's warnings are the same sentences."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from vev_assets.checkpoints.registry import MOST_ATTEMPTS
from vev_assets.core.errors import Failure
from vev_assets.core.names import list_names, task_label
from vev_assets.pipeline.analysis.causes import collapse_doubts, collapse_warnings
from vev_assets.pipeline.analysis.conditions import ALL_FLAGGED
from vev_assets.pipeline.analysis.contamination import corpus_warnings
from vev_assets.pipeline.analysis.evidence import plan_pair
from vev_assets.pipeline.analysis.stopping import stopping_doubts
from vev_assets.pipeline.items.checks import check_items, check_raw
from vev_assets.pipeline.items.table import FIELD
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictions.backends import backend_class
from vev_assets.pipeline.predictions.table import LOW_SHARE
from vev_assets.pipeline.results import Evaluation, Results
from vev_assets.prompts.templates import STANDARD_FIELDS, placeholders
from vev_assets.report.schema import UNCHECKED, Doubt, Effect, Verdict
from vev_assets.stats.reply_formats import count_unread

_FEW_CLUSTERS = 30
_WARNED_CHECKS = ("expected_row_count", "whole_groups")  # The others fail only on rows that are listed as failures.
_TOO_FEW = "too few independent items for any result to be significant"
_ADD_ITEMS = "Add items on other images, since the questions on one image count as one."
_MANY = 0.1  # of a benchmark's items


def comparison_doubts(
    results: Results, first: Evaluation, second: Evaluation, verdicts: Sequence[Verdict]
) -> Iterator[Doubt]:
    """Yield what bears on these verdicts besides `common_doubts`. It holds every warning on either side."""
    yield from power_doubts(second.checkpoint, verdicts)
    yield from refusal_doubts(results, first, second, verdicts)
    yield from collapse_doubts(results, first, second)
    yield from stopping_doubts(results, first, second, verdicts[0])
    for side in (first, second):
        yield from _checkpoint_doubts(results, side)
    yield from _identity_doubts(first, second)
    yield from _contamination_doubts(results, (first, second))


def refusal_doubts(
    results: Results, first: Evaluation, second: Evaluation, verdicts: Sequence[Verdict]
) -> Iterator[Doubt]:
    """Yield the incomplete tasks that the overall verdict does without. Each could have failed the gate."""
    overall, *by_task = verdicts
    for task, verdict in zip(results.plan.tasks, by_task, strict=True):
        is_void = overall.verdict and verdict.reason and not verdict.examples
        if is_void and verdict.reason not in (ALL_FLAGGED, plan_pair(results, task, first, second).exemption):
            yield Doubt(Effect.OBSTACLE, f"There is no verdict on {task.label}, since {verdict.reason}.", task.label)


def lineup_doubts(results: Results, names: Sequence[str], in_full: Collection[str]) -> Iterator[Doubt]:
    """Yield what bears on a verdict about many checkpoints. A warning that none of `in_full` has is only named."""
    sides, warned = [results.evaluations[name] for name in names], dict[str | None, dict[str, None]]()
    first_with = dict[object, Evaluation]()  # by fingerprint
    alike = dict[Doubt, list[str]]()  # who has each doubt, whose text lacks the name that it began with
    for side in sides:
        name = side.checkpoint
        for doubt in _checkpoint_doubts(results, side):
            if doubt.text.startswith((f"{name}:", f"{name} on ")):
                alike.setdefault(replace(doubt, text=doubt.text.removeprefix(name)), []).append(name)
            elif doubt.effect is Effect.OBSTACLE or name in in_full:
                yield doubt
            else:
                warned.setdefault(doubt.task, {})[name] = None
        first = first_with.setdefault(side.provenance and side.provenance.fingerprint, side)
        yield from _identity_doubts(None if first is side else first, side)
    for doubt, whose in alike.items():
        if doubt.effect is Effect.OBSTACLE or any(name in in_full for name in whose):
            yield replace(doubt, text=list_names(sorted(whose, key=lambda name: name not in in_full)) + doubt.text)
        else:
            warned.setdefault(doubt.task, {}).update(dict.fromkeys(whose))
    for task, others in warned.items():
        text = f"The report also warns of {list_names(list(others))}{f' on {task}' if task else ''}."
        yield Doubt(Effect.WARNING, text, task)
    yield from _contamination_doubts(results, sides)
    yield from common_doubts(results)


def _identity_doubts(first: Evaluation | None, second: Evaluation) -> Iterator[Doubt]:
    """Yield why the second checkpoint's answers may not be those of the model that is meant."""
    old, new = first and first.provenance, second.provenance
    if first and old and new and old.url and not old.revision and old.fingerprint == new.fingerprint:
        remedy = f"Load the weights of {second.checkpoint} on their server, and run again."
        yield Doubt(Effect.OBSTACLE, f"Both sides have the answers of {first.checkpoint}. {remedy}")
    if second.hub_error:  # A downloaded model serves while the hub is out of reach.
        remedy = "To judge the downloaded one, set its commit as `revision`, or HF_HUB_OFFLINE=1."
        yield Doubt(Effect.OBSTACLE, f"{second.checkpoint} may have a newer revision, but {second.hub_error}. {remedy}")


def all_warnings(results: Results) -> list[str]:
    """Return what the report warns of, on any checkpoint."""
    return warnings_on(results, list(results.evaluations.values()))


def warnings_on(results: Results, evaluations: Sequence[Evaluation]) -> list[str]:
    warnings = [doubt.text for doubt in common_doubts(results)]
    for side in evaluations:
        warnings += [doubt.text for doubt in _checkpoint_doubts(results, side)]
        changes = (change for key in side.cells for change in side.describe_cue_changes(evaluations[0], key))
        warnings += [f"{side.checkpoint}: {change}." for change in changes]
    return list(dict.fromkeys([*warnings, *(doubt.text for doubt in _contamination_doubts(results, evaluations))]))


def power_doubts(checkpoint: str, verdicts: Sequence[Verdict]) -> Iterator[Doubt]:
    """Yield where the data is too small to decide. That stops a gate overall, or where a benchmark fell far."""
    overall, *by_task = verdicts
    if overall.verdict and overall.detectable is None:
        yield Doubt(Effect.OBSTACLE, f"There are {_TOO_FEW}. {_ADD_ITEMS}")
    for verdict in by_task if overall.detectable is not None else ():
        label = task_label(verdict.benchmark, verdict.suite)
        if verdict.examples:
            yield Doubt(Effect.OBSTACLE, f"There is no verdict on {label}, since {verdict.reason}.", label)
        elif verdict.verdict and verdict.detectable is None:
            has_fallen = (verdict.difference or 0) <= (verdict.low or 0) / 2  # It has lost half of all that it can.
            fall = f", though {checkpoint} has fallen far on it" if has_fallen else ""
            effect = Effect.OBSTACLE if has_fallen else Effect.WARNING
            yield Doubt(effect, f"{label} has {_TOO_FEW}{fall}. {_ADD_ITEMS}", label)


def common_doubts(results: Results) -> Iterator[Doubt]:
    """Yield what bears on every comparison."""
    texts = *_data_warnings(results), *corpus_warnings(results), *_watch_warnings(results)
    yield from (Doubt(Effect.WARNING, text) for text in texts)
    yield from _failure_doubts(results.prepared.failures)


def _checkpoint_doubts(results: Results, side: Evaluation) -> list[Doubt]:
    """Return a checkpoint's own doubts. They are found once, since every verdict on it has them."""
    if side.checkpoint not in results.doubts:
        results.doubts[side.checkpoint] = list(_find_checkpoint_doubts(results, side))
    return list(results.doubts[side.checkpoint])


def _find_checkpoint_doubts(results: Results, side: Evaluation) -> Iterator[Doubt]:
    name = side.checkpoint
    yield from _failure_doubts(side.failures)
    if side.unconfirmed:
        yield Doubt(Effect.OBSTACLE, f"{name}: its stored answers may be another model's, since {side.unconfirmed}.")
    yield from (Doubt(Effect.WARNING, text) for text in (*_deletion_warnings(results, side), *_source_warnings(side)))
    for task in results.tasks_of(side):
        yield from (Doubt(Effect.WARNING, text, task.label) for text in _cell_warnings(task, side))
        yield from (Doubt(Effect.WARNING, text, task.label) for text in _template_warnings(results, task, side))


def _template_warnings(results: Results, task: Task, side: Evaluation) -> Iterator[str]:
    columns = results.items(task).frame.columns
    for template in side.cells[task.key].predictions.prompting.get("template", ()):
        for name in placeholders(template):
            if name not in STANDARD_FIELDS and FIELD + name not in columns:
                yield f"{task.label} has no column `{name}`, so {{{name}}} in the template goes to the model as it is."


def _failure_doubts(failures: Sequence[Failure]) -> Iterator[Doubt]:
    if subjects := list(dict.fromkeys(failure.subject for failure in failures)):
        yield Doubt(Effect.OBSTACLE, f"The results are incomplete, because of failures in {list_names(subjects)}.")


def _contamination_doubts(results: Results, sides: Sequence[Evaluation]) -> Iterator[Doubt]:
    """Yield who was not checked for contamination. A check that was asked for and not completed stops a gate."""
    unchecked = dict[tuple[Effect, str], list[str]]()
    for side in sides:
        name, tasks = side.checkpoint, results.tasks_of(side)
        if tasks and not results.trained_on(side):
            unchecked.setdefault((Effect.WARNING, "it has no `trained_on`"), []).append(name)
        elif tasks and (why := results.findings.why_unchecked(results.trained_on(side), tasks)):
            unchecked.setdefault((Effect.OBSTACLE, why), []).append(name)
    for (effect, why), names in unchecked.items():
        yield Doubt(effect, f"{list_names(names)}: {UNCHECKED}, since {why}.")


def _watch_warnings(results: Results) -> Iterator[str]:
    registry = results.plan.registry
    yield from (f"{trouble}." for trouble in registry.notes)
    for why, names in _by_reason(registry.waiting).items():
        yield f"{list_names(names)}: not evaluated yet, since {why}."
    for name, failure in registry.given_up.items():
        yield (
            f"{name} failed {MOST_ATTEMPTS} times, and is left until its files or vev.toml change, or you run "
            f"`vev run --retry`. {failure}"
        )


def _deletion_warnings(results: Results, evaluation: Evaluation) -> Iterator[str]:
    name, checkpoint = evaluation.checkpoint, results.plan.registry.checkpoints[evaluation.checkpoint]
    if checkpoint.is_gone:
        yield f"{name}: {checkpoint.settings.model} is gone, so its figures come from its stored predictions."
    tasks = [task for task in results.prepared.tasks if task.name not in evaluation.skipped]
    if checkpoint.results_only and (lacking := [task.label for task in tasks if task.key not in evaluation.cells]):
        yield (
            f"{name} cannot be run again, and has no predictions on {list_names(lacking)} under the present settings. "
            "Those under earlier settings stay stored."
        )


def _source_warnings(evaluation: Evaluation) -> Iterator[str]:
    name, provenance = evaluation.checkpoint, evaluation.provenance
    for why, benchmarks in _by_reason(evaluation.skipped).items():
        yield f"Skipped, since {why}: {', '.join(benchmarks)}."
    if provenance and not backend_class(provenance).capabilities.answers_requests:
        yield f"{name}: its replies were recorded under another tool's prompts and images, so it is not like for like."


def _by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    return {why: [name for name in reasons if reasons[name] == why] for why in dict.fromkeys(reasons.values())}


def _data_warnings(results: Results) -> Iterator[str]:
    prepared, few, capped = results.prepared, [], dict[tuple[str, int], list[str]]()
    for task in prepared.tasks:
        table = results.items(task)
        checks = [*check_raw(prepared.raw[task.name]), *check_items(task, table)]
        yield from (check.description for check in checks if not check.passed and check.name in _WARNED_CHECKS)
        if task.suite and task.suite.max_side not in (None, task.max_side):
            yield f"{task.label}: capped at {task.max_side} pixels, below the protocol's {task.suite.max_side}."
        if task.suite and task.suite.uncapped and task.max_side:
            capped.setdefault((task.suite.name, task.max_side), []).append(task.name)
        if table.meta.clusters < _FEW_CLUSTERS:
            few.append(f"{task.label} has {table.meta.clusters}")
    for (suite, side), names in capped.items():
        yield f"Capped at {side} pixels, where the {suite} protocol has no cap: {', '.join(names)}."
    if few:
        yield f"With fewer than {_FEW_CLUSTERS} independent items (or images), intervals are rough: {', '.join(few)}."


def _cell_warnings(task: Task, evaluation: Evaluation) -> Iterator[str]:
    predicted, scores = evaluation.cells[task.key].predictions, evaluation.cells[task.key].scores
    cell, rows = f"{evaluation.checkpoint} on {task.label}", predicted.rows
    if predicted.low_share > _MANY * rows:
        remedy = " Try another `cue`, the text that the reply is made to start with." if predicted.cues else ""
        yield (
            f"{cell}: on {predicted.low_share:,} of {rows:,} items, under {LOW_SHARE:.0%} of the probability fell "
            f"on the allowed answers (mean {predicted.mean_share:.1%}), so the scores say little.{remedy}"
        )
    yield from collapse_warnings(task, evaluation)
    if predicted.prompting.get("thinking") and predicted.with_thoughts == 0:
        yield f"{cell}: `thinking` is on, but no reply has thoughts. Its chat template may have no thinking mode."
    if predicted.fallback:
        slower = f"{predicted.fallback_rows:,} of {rows:,} items took a slower path"
        yield f"{cell}: {slower}, which changes no figure: {predicted.fallback}."
    if unread := count_unread(scores.formats):
        yield f"{cell}: {unread:,} of {rows:,} replies give no answer that can be read. {scores.advice}."
    if task.is_official and scores.unparsed:
        yield f"{cell}: {scores.unparsed:,} of {rows:,} replies are unreadable to the official rule."
    if scores.defaulted:
        yield f"{cell}: {scores.defaulted:,} of {rows:,} replies give no answer, and get the official default."
    if task.metrics[0].judged and not scores.judge:
        fallback = "" if all(metric.judged for metric in task.metrics) else ", only scored by rule"
        yield f"{task.label} is not judged{fallback}. Its replies are kept: add a judge under [judges], and run again."
    if predicted.unasked:
        yield (
            f"{task.label}: {predicted.unasked:,} of {rows:,} items have more images than `max_images`, and count "
            "as wrong without being asked."
        )
    yield from (f"{cell}: {remark}" for remark in (*(predicted.remarks or ()), *scores.scorer_remarks))
