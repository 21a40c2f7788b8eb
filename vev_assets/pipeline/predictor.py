"""One checkpoint behind its prediction cache: the model loads only when something is missing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from vev_assets.core.errors import VevError
from vev_assets.core.requests import Prediction, Request
from vev_assets.models.checkpoint import fingerprint
from vev_assets.models.protocol import Engine, Limits, Outcome
from vev_assets.pipeline import features
from vev_assets.pipeline.locating import locate, next_shares_base, running_order
from vev_assets.pipeline.progress import Progress
from vev_assets.pipeline.workspace import Workspace
from vev_assets.report.contents import Work
from vev_assets.store.predictions import PredictionCache

_SECONDS_BETWEEN_SAVES = 10


class Predictor:
    def __init__(self, workspace: Workspace, checkpoint: str) -> None:
        self.checkpoint = checkpoint
        self.work = Work()
        self._workspace = workspace
        self._located = locate(workspace, checkpoint)
        self._cache = PredictionCache(workspace.home.predictions, self.fingerprint)
        self._engine: Engine | None = None

    @property
    def fingerprint(self) -> str:
        return self._located.fingerprint

    @property
    def provenance(self) -> dict[str, Any]:
        own, source = self._workspace.plan.checkpoints[self.checkpoint], self._located.source
        return {
            "model": own.model,
            "revision": source.revision,
            "base": source.base and source.base.name,
            "base_revision": source.base and source.base.revision,
            "factory": own.factory,
            "fingerprint": self.fingerprint,
            "dtype": self._located.spec.dtype,
        }

    def answer(self, requests: Sequence[Request], *, probing: bool = False) -> list[Outcome]:
        """From the cache where it can. Failures are not cached, and probes are not counted as work."""
        outcomes: dict[str, Outcome] = {**self._cache.find({request.key for request in requests})}
        missing = {request.key: request for request in requests if request.key not in outcomes}
        if missing:
            outcomes |= self._run(list(missing.values()), probing)
        if not probing:
            self.work += Work(requests_cached=len(requests) - len(missing))
        return [outcomes[request.key] for request in requests]

    def close(self) -> None:
        self._engine = None

    def _run(self, requests: list[Request], probing: bool) -> dict[str, Outcome]:
        engine, say, order = self._load(), self._workspace.say, running_order(self._workspace)
        label = f"{self.checkpoint} (checkpoint {order.index(self.checkpoint) + 1} of {len(order)})"
        progress = Progress(say, label, len(requests), "requests")
        outcomes: dict[str, Outcome] = {}
        unsaved: dict[str, Prediction] = {}
        saved_at, encoded_before, fell_back = time.monotonic(), engine.images_encoded, False
        try:
            for request, outcome in engine.run(requests, probing=probing):
                outcomes[request.key] = outcome
                if isinstance(outcome, Prediction):
                    unsaved[request.key] = outcome
                    if outcome.fallback and not fell_back and not probing:
                        fell_back = True
                        say(f"{self.checkpoint}: {outcome.fallback}")
                if time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES:
                    self._cache.add(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
                if not probing:
                    seconds = outcome.seconds if isinstance(outcome, Prediction) else 0.0
                    self.work += Work(requests_run=1, inference_seconds=seconds)
                    progress.advance()
        finally:
            self._cache.add(unsaved)
            if not probing:
                self.work += Work(images_encoded=engine.images_encoded - encoded_before)
        return outcomes

    def _load(self) -> Engine:
        if self._engine is None:
            workspace, spec = self._workspace, self._located.spec
            workspace.say(f"{self.checkpoint}: loading {self.provenance['model']} on {spec.device} as {spec.dtype}")
            run, cache = workspace.plan.settings.run, workspace.plan.settings.cache
            limits = Limits(run.batch_size, run.batch_tokens, *features.place_and_limit(workspace.home, cache))
            loads_before = workspace.loader.loads
            try:
                engine = workspace.loader.open(spec, limits)
            finally:
                self.work += Work(model_loads=workspace.loader.loads - loads_before)
            if fingerprint(spec, workspace.home.cache("digests")) != self.fingerprint:
                raise VevError(
                    f"{spec.adapter or spec.folder} changed while it was loaded. Run again once it is saved."
                )
            self._engine = engine
        return self._engine


@contextmanager
def predictor_in_turn(workspace: Workspace, checkpoint: str) -> Iterator[Predictor]:
    """At its end the device is freed, unless the next checkpoint has the same base."""
    try:
        with closing(Predictor(workspace, checkpoint)) as predictor:
            yield predictor
    finally:
        if not next_shares_base(workspace, checkpoint):
            workspace.loader.release()
