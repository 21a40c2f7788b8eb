"""A predictor is one model behind its prediction cache. The model loads only when a prediction is missing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from filelock import FileLock

from vev_assets.core.errors import VevError
from vev_assets.core.hashing import digest
from vev_assets.core.progress import Progress
from vev_assets.core.requests import Prediction, Request, Routed
from vev_assets.core.work import Work
from vev_assets.models.checkpoint import fingerprint
from vev_assets.models.device import describe_device, group_devices
from vev_assets.models.protocol import Engine, Limits, ModelSpec, Outcome, RequestError
from vev_assets.pipeline.context import RunContext
from vev_assets.pipeline.predictions import server_check
from vev_assets.pipeline.predictions.backends import backend_for, provenance_of, resolve_model
from vev_assets.pipeline.predictions.model_files import section_of
from vev_assets.pipeline.predictions.stored_models import weights_at_hand
from vev_assets.pipeline.tables import Mode, NotBuiltError
from vev_assets.stats.routing import router_statistics
from vev_assets.store.predictions import PredictionCache
from vev_assets.store.served import Witnesses

T = TypeVar("T")
Vetting = Callable[[Request, Prediction], Outcome]


class Predictor:
    def __init__(self, context: RunContext, name: str, *, waits_for_a_gpu: bool = True) -> None:
        self.name, self.checkpoint = name, context.checkpoint(name)
        self.backend, self.work = backend_for(context, name), Work()
        self.computed = set[str]()  # the keys of the requests that it ran
        self._context, self._waits_for_a_gpu = context, waits_for_a_gpu
        self._engine: Engine | None = None
        self._was_open = False  # A quick run opens an adapter again at each look, on the base that is loaded.
        self._in_use = ExitStack()  # An engine may read its weights again, so those from a store are kept meanwhile.
        self._open_cache(server_check.last_known(context, name))

    def confirm(self, at_hand: server_check.AtHand) -> None:
        """Switch to the predictions of the weights that its server has now. Call this before `answer`."""
        self._open_cache(server_check.standing(self._context, self.name, at_hand))

    def answer(
        self, requests: Sequence[Request], *, probing: bool = False, vet: Vetting | None = None, part: str = ""
    ) -> list[Outcome]:
        """Answer from the cache where possible. Failures, also by `vet`, are not cached. Probes count as no work."""
        with self._lock():
            by_model = self._context.models.failed
            failed = {} if probing or by_model is None else by_model.setdefault(self.name, {})
            outcomes: dict[str, Outcome] = {**failed, **self.cache.find({request.key for request in requests})}
            missing = {request.key: request for request in requests if request.key not in outcomes}
            if not probing:
                self.work += Work(requests_cached=len(requests) - len(missing))
            if missing and (why := self._why_not_run(requests)):
                outcomes |= dict.fromkeys(missing, RequestError(why))
            elif missing:
                outcomes |= self._run(list(missing.values()), probing, vet, self.name + part)
                failed |= {key: outcome for key in missing if isinstance(outcome := outcomes[key], RequestError)}
            if self.provenance.url:
                answered = (request for request in requests if isinstance(outcomes[request.key], Prediction))
                Witnesses(self._context.home.predictions, self.provenance.fingerprint).add(answered)
        return [outcomes[request.key] for request in requests]

    def route(self, requests: Sequence[Request]) -> list[dict[str, Any]] | None:
        """Return the router statistics of these prompts, or None if they are not stored and the model is gone."""

        def prompts() -> Iterator[Routed]:
            self._make_room()
            routers = self._open_verified(self._context.models.manager.open_routers)
            progress = Progress(self._context.log, self.name, len(requests), "prompts routed")
            for request in requests:
                yield routers.route(request)
                progress.advance()

        key = digest(sorted(request.key for request in requests))
        if (layers := self.cache.routing(key)) is None and not self.checkpoint.results_only:
            self.cache.add_routing(key, layers := router_statistics(prompts()))
        return layers

    @property
    def loaded(self) -> ModelSpec | None:
        """Return the model that it has open on this machine, if any."""
        return self._spec if self._engine and not self._spec.endpoint else None

    def close(self) -> None:
        self._engine = None
        self._in_use.close()

    def _open_cache(self, standing: server_check.Standing) -> None:
        self.provenance = replace(provenance_of(self._context, self.name), fingerprint=standing.fingerprint)
        self.cache = PredictionCache(self._context.home.predictions, standing.fingerprint)

    def _lock(self) -> AbstractContextManager[object]:
        """Return the lock on a judge or a server, so that a reply gets one grade, and `concurrency` holds."""
        context, url = self._context, self.provenance.url
        if not context.workers or (self.name in context.registry.checkpoints and not url):
            return nullcontext()
        return FileLock(context.home.cache("turns") / digest(url or self.provenance.fingerprint))

    def _why_not_run(self, requests: Sequence[Request]) -> str | None:
        if self.checkpoint.results_only:
            return "No prediction is stored, and the model is not loaded again."
        if self._context.mode is not Mode.BUILD:
            raise NotBuiltError(f"{self.name} would have to be asked")
        return server_check.why_not_ask(self._context, self.name, lambda: [requests])

    def _run(self, requests: list[Request], probing: bool, vet: Vetting | None, label: str) -> dict[str, Outcome]:
        engine, log, spec = self._load(), self._context.log, self._spec
        device = spec.endpoint.url if spec.endpoint else describe_device(spec.device)
        progress = Progress(log, label, len(requests), "requests")
        outcomes: dict[str, Outcome] = {}
        encoded_before, seconds, fell_back = engine.images_encoded, 0.0, False
        try:
            with self.cache.saving() as save:
                for request, outcome in engine.run(requests, probing=probing):
                    if isinstance(outcome, Prediction):
                        outcome = replace(outcome, device=outcome.device or device)
                        outcome = vet(request, outcome) if vet else outcome
                    outcomes[request.key] = outcome
                    if isinstance(outcome, Prediction):
                        save(request.key, outcome)
                        seconds += outcome.seconds
                        if outcome.fallback and not fell_back and not probing:
                            fell_back = True
                            log(f"{self.name}: {outcome.fallback}")
                    if not probing:
                        progress.advance()
        finally:
            if not probing:
                encoded = engine.images_encoded - encoded_before
                self.work += Work(requests_run=len(outcomes), images_encoded=encoded, inference_seconds=seconds)
                self.computed.update(outcomes)
        return outcomes

    @cached_property
    def _spec(self) -> ModelSpec:
        """Return the model on the devices that are free when it first has to load."""
        context, shards = self._context, self.checkpoint.settings.shards
        if (spec := resolve_model(context, self.name).spec).endpoint or spec.in_memory:
            return spec
        if not spec.devices:  # A machine without them can still read results, so check late.
            raise VevError(
                f"`shards` is {shards}, but the devices are {', '.join(context.models.devices)}. "
                f"Lower it {section_of(context, self.name)}, or list more in `device` under [run]."
            )
        free = context.models.chooser.take(shards, in_vllm=bool(spec.vllm), waits=self._waits_for_a_gpu)
        return replace(spec, device=free[0], devices=group_devices(free, shards))

    def _make_room(self) -> None:
        if not (spec := resolve_model(self._context, self.name).spec).endpoint:
            self._context.models.make_room(self.name, spec)

    def _load(self) -> Engine:
        if self._engine is None:
            self._make_room()
            context, spec = self._context, self._spec
            run, model = context.settings.run, self.provenance.model
            if spec.endpoint:
                context.log(f"{self.name}: asking {model} at {spec.endpoint.url}")
            elif not (spec.in_memory or self._was_open):
                devices = ", ".join(map("+".join, spec.devices))
                engine = f", in {self.provenance.engine}" if self.provenance.engine else ""
                context.log(f"{self.name}: loading {model} on {devices} as {spec.dtype}{engine}")
            folder, room = context.settings.cache.location(context.home)
            limits = Limits(run.batch_size, run.batch_tokens, folder, room, max(1, context.workers))
            self._engine = self._open_verified(lambda spec: context.models.manager.open(spec, limits))
            self._was_open = True
        return self._engine

    def _open_verified(self, open_with: Callable[[ModelSpec], T]) -> T:
        context, model = self._context, resolve_model(self._context, self.name)
        self._in_use.enter_context(weights_at_hand(context, model.spec))
        spec = self._spec
        loads_before, folder = context.models.manager.loads, spec.source
        try:
            opened = open_with(spec)
            unchanged = fingerprint(spec, context.home.cache("digests")) == model.provenance.fingerprint
        except (VevError, OSError) as error:
            if not folder.exists():
                raise VevError(f"{folder} was deleted before it was evaluated.") from error
            raise
        finally:
            self.work += Work(model_loads=context.models.manager.loads - loads_before)
        if not unchanged:
            raise VevError(f"{folder} changed while it was loaded. Run again once it is saved.")
        return opened
