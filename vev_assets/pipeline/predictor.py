"""One checkpoint behind its prediction cache: the model loads only when something is missing."""

import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vev_assets.core.errors import VevError
from vev_assets.core.requests import Prediction, Request
from vev_assets.models.batching import Outcome, run_batches
from vev_assets.models.checkpoint import file_patterns, fingerprint
from vev_assets.models.device import choose_device, choose_dtype, default_batch_size
from vev_assets.models.protocol import Model, ModelSpec
from vev_assets.pipeline.progress import Progress
from vev_assets.pipeline.workspace import Workspace
from vev_assets.report.contents import Work
from vev_assets.sources import hub
from vev_assets.store.predictions import PredictionCache

_SECONDS_BETWEEN_SAVES = 10


@dataclass(frozen=True)
class Located:
    spec: ModelSpec
    fingerprint: str
    revision: str | None


class Predictor:
    def __init__(self, workspace: Workspace, checkpoint: str) -> None:
        self.checkpoint = checkpoint
        self.work = Work()
        self._workspace = workspace
        self._located = workspace.once(("checkpoint", checkpoint), lambda: _locate(workspace, checkpoint))
        self._cache = PredictionCache(workspace.home.predictions, self.fingerprint)
        self._model: Model | None = None

    @property
    def fingerprint(self) -> str:
        return self._located.fingerprint

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            "model": self._workspace.plan.checkpoints[self.checkpoint].model,
            "revision": self._located.revision,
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
        """Free the device for the next checkpoint. A network refers to itself, so only a collection frees it."""
        if self._model is not None:
            self._model = None
            gc.collect()

    def _run(self, requests: list[Request], probing: bool) -> dict[str, Outcome]:
        model, plan = self._load(), self._workspace.plan
        turn = list(plan.checkpoints).index(self.checkpoint) + 1
        label = f"{self.checkpoint} (checkpoint {turn} of {len(plan.checkpoints)})"
        progress = Progress(self._workspace.say, label, len(requests), "requests")
        batch_size = plan.settings.run.batch_size or default_batch_size(self._located.spec.device)
        outcomes: dict[str, Outcome] = {}
        unsaved: dict[str, Prediction] = {}
        saved_at = time.monotonic()
        try:
            for request, outcome in run_batches(model, requests, batch_size):
                outcomes[request.key] = outcome
                if isinstance(outcome, Prediction):
                    unsaved[request.key] = outcome
                if time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES:
                    self._cache.add(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
                if not probing:
                    seconds = outcome.seconds if isinstance(outcome, Prediction) else 0.0
                    self.work += Work(requests_run=1, images_encoded=len(request.images), inference_seconds=seconds)
                    progress.advance()
        finally:
            self._cache.add(unsaved)
        return outcomes

    def _load(self) -> Model:
        if self._model is None:
            spec = self._located.spec
            self._workspace.say(
                f"{self.checkpoint}: loading {self.provenance['model']} on {spec.device} as {spec.dtype}"
            )
            model = self._workspace.load_model(spec)
            self.work += Work(model_loads=1)
            if fingerprint(spec, self._workspace.home.cache("digests")) != self.fingerprint:
                raise VevError(f"{spec.folder} changed while it was being loaded. Run again once it is saved.")
            self._model = model
        return self._model


def _locate(workspace: Workspace, checkpoint: str) -> Located:
    home, own = workspace.home, workspace.plan.checkpoints[checkpoint]
    folder, revision = home.resolve(own.model), None
    if not folder.is_dir():
        if _is_a_path(own.model, folder):
            raise VevError(
                f"{folder} is not a folder. Correct `model` under [checkpoints.{checkpoint}] in {home.settings}."
            )
        patterns = file_patterns(trust_remote_code=own.trust_remote_code, allow_pickle=own.allow_pickle)
        try:
            folder = hub.download(own.model, "model", own.revision, patterns, skip=["*/*"])
        except VevError as error:
            raise VevError(f"{error} (Nor is there a folder {folder}.)") from error
        revision = folder.name
    device = choose_device(workspace.plan.settings.run.device)
    spec = ModelSpec(folder, device, own.dtype or choose_dtype(device), own.trust_remote_code, own.allow_pickle)
    return Located(spec, fingerprint(spec, home.cache("digests")), revision)


def _is_a_path(model: str, resolved: Path) -> bool:
    """Whether it cannot be meant as the hub's `owner/name`."""
    return model.count("/") != 1 or model.startswith(("/", ".", "~")) or "\\" in model or resolved.parent.is_dir()
