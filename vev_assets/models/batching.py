"""Run many requests in batches, so that one bad request costs only itself."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from vev_assets.core.errors import describe
from vev_assets.core.requests import Prediction, Request
from vev_assets.models.protocol import Model

Outcome = Prediction | str  # a string says why there is no prediction


def run_batches(model: Model, requests: Iterable[Request], batch_size: int) -> Iterator[tuple[Request, Outcome]]:
    """Yield every request's outcome as soon as its batch is done, in no particular order."""
    ordered = sorted(requests, key=lambda request: (_shape(request), _text_length(request)))
    for _, group in itertools.groupby(ordered, key=_shape):
        while batch := list(itertools.islice(group, batch_size)):
            yield from _run_or_halve(model, batch)


def _run_or_halve(model: Model, batch: Sequence[Request]) -> Iterator[tuple[Request, Outcome]]:
    started = time.perf_counter()
    try:
        predictions = model.predict(batch)
    except Exception as error:
        failure = describe(error)  # the exception holds the batch's tensors, so it is let go before the retry
    else:
        seconds = (time.perf_counter() - started) / len(batch)
        yield from zip(batch, [replace(prediction, seconds=seconds) for prediction in predictions], strict=True)
        return
    if len(batch) == 1:
        yield batch[0], failure
    else:
        yield from _run_or_halve(model, batch[: len(batch) // 2])
        yield from _run_or_halve(model, batch[len(batch) // 2 :])


def _shape(request: Request) -> tuple[int, ...]:
    return request.max_side or 0, request.max_new_tokens, bool(request.candidates), len(request.images)


def _text_length(request: Request) -> int:
    return sum(len(part) for turn in request.turns for part in turn.parts if isinstance(part, str))
