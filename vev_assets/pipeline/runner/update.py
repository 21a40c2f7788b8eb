"""`update` runs the three stages in order: `prepare`, `evaluate` for each checkpoint, and `write_outputs`."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from vev_assets.checkpoints.in_memory import is_in_memory
from vev_assets.config.home import Home
from vev_assets.core.errors import VevError
from vev_assets.core.files import write_atomically
from vev_assets.core.progress import Log
from vev_assets.pipeline.analysis.verdicts import Pair
from vev_assets.pipeline.context import RunContext, start_run
from vev_assets.pipeline.outputs.database import publish
from vev_assets.pipeline.outputs.step import RunResult, write_report
from vev_assets.pipeline.outputs.unreported import note_unreported
from vev_assets.pipeline.predictions.model_files import files_of
from vev_assets.pipeline.predictions.stored_models import trim_cache
from vev_assets.pipeline.results import Evaluation, Prepared, Results
from vev_assets.pipeline.runner.chunks import release_predictor
from vev_assets.pipeline.runner.evaluate import evaluate, load_if_fresh
from vev_assets.pipeline.runner.prepare import prepare
from vev_assets.pipeline.runner.quick import evaluate_quickly, is_open, quick_checkpoints
from vev_assets.pipeline.runner.selection import EVERYTHING, UPSTREAMS, Selection
from vev_assets.pipeline.tables import Mode
from vev_assets.sources.stores.urls import store_url
from vev_assets.trackers.watching import log_watched

Launcher = Callable[[Selection], Results]  # runs `update` in a run of its own, with the home's lock


def update(context: RunContext, selection: Selection = EVERYTHING) -> RunResult:
    """Bring the selected assets, benchmarks and checkpoints up to date, with their upstreams."""
    prepared = start(context, selection)
    evaluations = {}
    if any(map(selection.includes, ("predictions", "router_statistics", "variants"))):
        quick = quick_checkpoints(context, selection)
        for name in (name for name in running_order(context, selection.checkpoints) if name not in quick):
            fresh = load_if_fresh(context, name, prepared.tasks) if selection.has_whole_checkpoints else None
            evaluations[name] = fresh or evaluate(context, name, selection)
        evaluations |= evaluate_quickly(context, selection, evaluations)
    if selection.includes("report"):
        return write_outputs(context, list(evaluations.values()))
    trim_cache(context)
    return RunResult(Results(context.plan, context.tables, prepared, evaluations))


def start(context: RunContext, selection: Selection = EVERYTHING) -> Prepared:
    selection.require_known(context.plan)
    if selection.includes("report"):
        write_atomically(context.home.report_owed, b"", durable=False)
    return prepare(context, selection)


def write_outputs(context: RunContext, evaluated: Sequence[Evaluation]) -> RunResult:
    """Write the report. The checkpoints that were not evaluated in this run are taken as they are stored."""
    release_predictor(context)
    context.models.manager.release()
    context = context.replanned()  # A new revision may have had the old weights, and a save may have been deleted.
    prepared, given = prepare(context), {evaluation.checkpoint: evaluation for evaluation in evaluated}
    evaluations = {}
    for name, checkpoint in context.plan.checkpoints.items():
        earlier = given.get(name)
        if earlier and (earlier.cells or not checkpoint.results_only):
            evaluations[name] = earlier
        else:  # One that was deleted during the run still has what earlier runs stored.
            is_quick = context.plan.is_quick(name)
            fresh = load_if_fresh(context, name, prepared.tasks, needs_variants=False, may_be_stopped=is_quick)
            stored = fresh or evaluate(context, name, look=0 if is_quick else None)
            evaluations[name] = replace(stored, work=earlier.work) if earlier else stored
    results = Results(context.plan, context.tables, prepared, evaluations)
    result = write_report(context, results, list((given | evaluations).values()))
    if trackers := () if context.models.in_memory else context.settings.watch.log_to:  # A trainer has its own.
        write_atomically(context.home.trackers_owed, b"", durable=False)
    context.home.unreported.unlink(missing_ok=True)
    context.home.report_owed.unlink(missing_ok=True)
    trim_cache(context)
    if trackers:
        saves = context.plan.checkpoints.items()
        watched = [name for name, save in saves if save.series and not is_in_memory(save.series)]
        failed = [name for name, evaluation in evaluations.items() if evaluation.failures]
        log_watched(context.home, trackers, watched, failed, context.log)
    return result


def load_or_evaluate(
    home: Home, log: Log, names: Sequence[str], launch: Launcher, *, quick: bool = False, margin: float | None = None
) -> Results:
    """Return these checkpoints' results. If they are up to date, that takes no run, and waits for no other."""
    selection = Selection(UPSTREAMS["report"], checkpoints=tuple(names), quick=quick, margin=margin)
    with suppress(VevError):
        context = start_run(home, mode=Mode.READ_ONLY)
        if not (prepared := start(context, selection)).failures:
            context = replace(context, mode=Mode.BUILD, log=log)  # A server may be checked, and a verdict stored.
            stored = {name: load_if_fresh(context, name, prepared.tasks, may_be_stopped=quick) for name in names}
            results = Results(
                context.plan, context.tables, prepared, {name: side for name, side in stored.items() if side}
            )
            if all(stored.values()) and not (quick and is_open(results, Pair(names[0], names[1], margin=margin))):
                return results
    return launch(selection)


def update_and_publish(context: RunContext, selection: Selection) -> Results:
    """Evaluate checkpoints without writing a report, and put their items into vev.duckdb."""
    results = update(context, selection).results
    if selection.includes("scores"):
        note_unreported(context.home, results)
    publish(context)
    return results


def running_order(context: RunContext, among: Collection[str] | None = None) -> list[str]:
    """Return the baseline, whose cue the others prefer; then the watched, newest first; then the listed.

    Those on one base go together, so that it loads once.
    """
    plan, by_base = context.plan, dict[object, list[str]]()
    for name in dict.fromkeys([plan.baseline, *plan.registry.newest_first(), *plan.checkpoints]):
        if among is None or name in among:
            by_base.setdefault(_base_of(context, name), []).append(name)
    return [name for together in by_base.values() for name in together]


def _base_of(context: RunContext, name: str) -> object:
    checkpoint = context.checkpoint(name)
    if store_url(checkpoint.settings.model):  # Nothing of it is fetched before its turn.
        return name
    with suppress(VevError, OSError):  # It is reported in its own turn.
        if checkpoint.settings.has_weights and not (checkpoint.results_only or is_in_memory(checkpoint.series)):
            files = files_of(context, name)
            settings = checkpoint.settings
            return (files.base or files).folder, settings.dtype, settings.shards, settings.engine
    return name
