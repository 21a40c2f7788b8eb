"""Write a checkpoint into the history: that it was evaluated, or that an attempt failed."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from vev_assets.config.lock import marked_as_running
from vev_assets.core.errors import RunEndedError
from vev_assets.pipeline.context import RunContext
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictions.backends import resolve_model
from vev_assets.store.history import FailedAttempt, Record

KILLED = "The run was killed or stopped while it was evaluated."
STOPPED_AT = "stopped_at"  # Beside a task's protocol, this names the look at which a quick run stopped.


def record_evaluation(
    context: RunContext, name: str, looks: Sequence[tuple[Task, int | None]], cues: Mapping[str, Any]
) -> None:
    checkpoint = context.checkpoint(name)
    if checkpoint.results_only or any(task.variant for task, _ in looks):
        return
    model, saved = resolve_model(context, name), checkpoint.saved
    place = checkpoint.series, checkpoint.label, model.weights
    earlier = context.history.record(*place)
    written, evaluated = (earlier.written, earlier.evaluated) if earlier else (checkpoint.written, time.time())
    if saved and not checkpoint.record:  # It replaced all others in its place, even if it is an old save put back.
        in_place = [record for record in context.history.records() if (record.series, record.label) == place[:2]]
        if (last := max((record.written for record in in_place if record != earlier), default=-math.inf)) >= written:
            written, evaluated = max(checkpoint.written, last + 0.001), time.time()
    seed = context.settings.run.seed  # It chose the sample.
    protocols = {
        task.label: task.protocol | ({} if look is None else {STOPPED_AT: look, "seed": seed}) for task, look in looks
    }
    context.history.remember(
        Record(
            *place,
            stamp=saved.stamp if saved else "",
            shards=saved.shards if saved else {},
            step=checkpoint.step,
            written=written,
            evaluated=evaluated,
            provenance=asdict(model.provenance),
            cues={**(earlier.cues if earlier else {}), **cues},
            protocols={**(earlier.protocols if earlier else {}), **protocols},
        )
    )


def note_attempt(context: RunContext, name: str, failure: str | None) -> None:
    """Record how an attempt ended. A second note on the same attempt replaces the first."""
    checkpoint = context.checkpoint(name)
    if not checkpoint.results_only:
        attempts = 1 + (checkpoint.failed_attempt.attempts if checkpoint.failed_attempt else 0)
        failed_attempt = FailedAttempt(checkpoint.circumstances, attempts, failure, time.time()) if failure else None
        context.history.note_failed_attempt(checkpoint.series, checkpoint.label, failed_attempt)


@contextmanager
def attempting(context: RunContext, name: str) -> Iterator[None]:
    """Mark the checkpoint as running. Under the sensor, the attempt counts against it if it kills the process."""
    checkpoint = context.checkpoint(name)

    def withdraw() -> None:
        for note in (None, checkpoint.failed_attempt) if context.snapshot.from_sensor else ():
            with suppress(OSError):  # The note is removed first, which makes room on a full disk.
                context.history.note_failed_attempt(checkpoint.series, checkpoint.label, note)

    with marked_as_running(context.home, name):
        if context.snapshot.from_sensor:
            note_attempt(context, name, KILLED)
        try:
            yield
        except RunEndedError:
            withdraw()
            raise
        withdraw()
