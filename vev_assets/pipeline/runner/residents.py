"""A quick run asks two checkpoints in turn, and keeps them open between its looks, so that each loads once."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from vev_assets.models.protocol import ModelSpec
from vev_assets.models.room import fit_together, share_a_base
from vev_assets.pipeline.context import RunContext
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.predictions.predictor import Predictor
from vev_assets.pipeline.predictions.step import request_batches, task_cues


@dataclass
class Residents:
    context: RunContext
    tasks: Sequence[Task]
    finished: set[str] = field(default_factory=set)  # those that answered all their items, to give way to another
    _held: dict[str, Predictor] = field(default_factory=dict)

    @contextmanager
    def holding(self) -> Iterator[None]:
        models = self.context.models
        usual, models.make_room = models.make_room, self._make_room
        models.failed = {}
        try:
            yield
        finally:
            models.make_room, models.failed = usual, None
            self.keep_only(())

    @contextmanager
    def predictor(self, name: str) -> Iterator[Predictor]:
        """Yield the checkpoint's predictor, which is closed afterwards only if it failed."""
        if name not in self._held:
            self._held[name] = Predictor(self.context, name)
        try:
            yield self._held[name]
        except Exception:
            self._held.pop(name).close()
            raise

    def keep_only(self, names: Collection[str]) -> None:
        for name in self._held.keys() - set(names):
            self._held.pop(name).close()

    def _make_room(self, name: str, spec: ModelSpec) -> None:
        """Close each model that cannot stay beside this one. One that would have to load again answers the rest first.

        A judge is needed at every look, so for it the checkpoint is loaded again instead.
        """
        for other in self._held.values():
            if other.name == name or not (loaded := other.loaded):
                continue
            if not share_a_base(loaded, spec):
                if fit_together(loaded, spec):
                    continue
                if name in self._held:
                    self._finish(other, name)
            other.close()

    def _finish(self, predictor: Predictor, successor: str) -> None:
        context, tasks = self.context, predictor.backend.runnable(self.tasks)
        context.log(f"{predictor.name} cannot stay loaded beside {successor}, so it first answers all its items")
        for batch in request_batches(context, predictor, tasks, task_cues(context, predictor, tasks)):
            predictor.answer(list(batch.values()))
        self.finished.add(predictor.name)
