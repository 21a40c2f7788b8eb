"""Start a run in which the caller's own model is evaluated, and no other checkpoint is loaded beside it."""

from dataclasses import dataclass, replace

from vev_assets.checkpoints.in_memory import default_label, series_in_memory, series_key
from vev_assets.checkpoints.lineage import find_runs, run_of
from vev_assets.config.home import Home
from vev_assets.config.validation import NOT_IN_PARTITION_KEYS
from vev_assets.core.errors import VevError
from vev_assets.core.hashing import digest
from vev_assets.core.progress import Log
from vev_assets.models.checkpoint import fingerprint
from vev_assets.models.protocol import ModelSpec
from vev_assets.pipeline.context import RunContext, start_run
from vev_assets.pipeline.runner.evaluate import load_if_fresh
from vev_assets.pipeline.runner.prepare import prepare
from vev_assets.pipeline.tables import Mode


@dataclass(frozen=True)
class Place:
    """A place says where a model in memory goes in the history."""

    run: str
    name: str | None
    step: int | None
    attempt: str = ""  # It tells apart the times that a run was started or resumed.


def start_in_memory(home: Home, log: Log, spec: ModelSpec, place: Place) -> tuple[RunContext, str, str]:
    """Return the context, the model's name in it, and that of the baseline that the settings choose.

    Checkpoints whose results are not up to date are left out. If the baseline is, the run's start stands in for it.
    """
    assert spec.in_memory
    context = replace(start_run(home, log, Mode.READ_ONLY), mode=Mode.BUILD)  # It waits for no save to be finished.
    context.models.in_memory = spec
    records, key = context.history.records(), series_key(place.run)
    name = place.name or NOT_IN_PARTITION_KEYS.sub("_", default_label(records, place.run, place.step))
    holder = (context.registry.unevaluated | context.registry.checkpoints).get(name)
    if holder and holder.series != key:
        raise VevError(f"{name!r} is the name of a checkpoint of {holder.series or home.settings}. Choose another.")
    context.history.note_failed_attempt(key, name, None)  # It is never given up on, since the caller asks for it.
    weights = digest(fingerprint(spec, home.cache("digests")), place.step, place.attempt)
    series = series_in_memory(
        context.settings,
        records,
        run=place.run,
        label=name,
        step=place.step,
        model=spec.in_memory.name,
        weights=weights,
    )
    context = replace(context, snapshot=replace(context.snapshot, watched=[*context.snapshot.watched, series]))
    context = context.replanned()
    if not (prepared := prepare(context)).tasks:
        raise VevError(" ".join(["No benchmark could be prepared.", *map(str, prepared.failures)]))

    def needs_its_model(context: RunContext, other: str) -> bool:
        checkpoint = context.checkpoint(other)
        if other == name or checkpoint.results_only:
            return False
        is_quick = context.plan.is_quick(other)
        return not (
            checkpoint.record
            and load_if_fresh(context, other, prepared.tasks, needs_variants=False, may_be_stopped=is_quick)
        )

    if needs_its_model(context, baseline := context.plan.baseline):
        run = context.settings.run.model_copy(update={"baseline": start_of(context, name) or name})
        settings = context.settings.model_copy(update={"run": run})
        context = replace(context, snapshot=replace(context.snapshot, settings=settings))
    left_out = [other for other in context.plan.checkpoints if needs_its_model(context, other)]
    return context.replanned(left_out), name, baseline


def predecessors(context: RunContext, name: str) -> list[str]:
    """Return the checkpoints before this one in its run, nearest first."""
    return run.before(name) if (run := run_of(find_runs(context.registry), name)) else []


def start_of(context: RunContext, name: str) -> str | None:
    """Return the checkpoint that its run began with. Of several at the lowest step, that is the latest."""
    earlier = predecessors(context, name)
    stepped = {other: step for other in earlier if (step := context.checkpoint(other).step) is not None}
    return min(stepped, key=stepped.__getitem__, default=earlier[-1] if earlier else None)
