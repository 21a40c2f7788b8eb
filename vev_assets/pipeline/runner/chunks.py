"""With workers, a checkpoint's requests are answered in chunks, by any of them, before it is evaluated.

A chunk only fills the prediction cache. Whatever fails in one is met again, and reported, by the evaluation.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from vev_assets.core.errors import Failure, VevError
from vev_assets.core.requests import Request
from vev_assets.core.work import Work
from vev_assets.models.chunks import divide
from vev_assets.models.protocol import RequestError
from vev_assets.pipeline.context import RunContext, once_per_run
from vev_assets.pipeline.predictions.history import attempting
from vev_assets.pipeline.predictions.predictor import Predictor
from vev_assets.pipeline.predictions.step import unanswered
from vev_assets.pipeline.runner.prepare import collect_failures, prepare
from vev_assets.pipeline.runner.variants import owed_variants, sample_size, variants_of


@dataclass(frozen=True)
class RequestChunk:
    checkpoint: str
    fingerprint: str
    requests: Sequence[Request]
    part: str  # as progress names it


@dataclass(frozen=True)
class ChunkResult:
    """This counts the work that was done on a checkpoint ahead of its evaluation."""

    checkpoint: str
    work: Work = field(default_factory=Work)
    keys: frozenset[str] = frozenset()  # of the requests that were run and stored
    is_stuck: bool = False  # Nothing could be answered, which may be the fault of the worker.


def split_into_chunks(
    context: RunContext, name: str, assigned: dict[str, set[str]]
) -> tuple[list[RequestChunk], ChunkResult]:
    """Return the checkpoint's chunks, and the work of probing it. A server has none, to keep to its `concurrency`.

    `assigned` has the keys in earlier chunks by fingerprint, since two names may be one model.
    """
    chunks, loads = list[RequestChunk](), context.models.manager.loads
    if not context.workers or context.checkpoint(name).results_only:
        return [], ChunkResult(name)
    with (
        attempting(context, name),
        collect_failures(context, f"Dividing {name}", []),
        closing(Predictor(context, name)) as predictor,
    ):
        tasks = predictor.backend.runnable(prepare(context).tasks) if predictor.backend.capabilities.is_local else []
        size = sample_size(context)
        tasks += variants_of(context, owed_variants(context, name, tasks, size), size or 0)
        taken = assigned.setdefault(fingerprint := predictor.provenance.fingerprint, set())
        missing = [request for request in unanswered(context, predictor, tasks) if request.key not in taken]
        taken.update(request.key for request in missing)
        for number, requests in enumerate(divided := divide(missing, max(2, context.workers)), 1):  # More may join.
            chunks.append(RequestChunk(name, fingerprint, requests, f", chunk {number} of {len(divided)}"))
    return chunks, ChunkResult(name, Work(model_loads=context.models.manager.loads - loads))


def answer_chunk(context: RunContext, chunk: RequestChunk) -> ChunkResult:
    """Ask only what the cache lacks, so that a chunk whose worker was killed goes on from the last save."""
    name, failures, result = chunk.checkpoint, list[Failure](), ChunkResult(chunk.checkpoint, is_stuck=True)
    with attempting(context, name), collect_failures(context, name + chunk.part, failures):
        if name not in (held := _held_predictor(context)):
            held.clear()
            held[name] = Predictor(context, name, waits_for_a_gpu=context.workers < 2)  # Another may have one free.
        if (predictor := held[name]).provenance.fingerprint != chunk.fingerprint:
            raise VevError("This worker sees other files of the model than the one that divided the work.")
        predictor.work, predictor.computed = Work(), set()
        outcomes = zip(chunk.requests, predictor.answer(chunk.requests, part=chunk.part), strict=True)
        keys = predictor.computed - {request.key for request, outcome in outcomes if isinstance(outcome, RequestError)}
        work = replace(predictor.work, requests_run=len(keys))
        result = ChunkResult(name, work, frozenset(keys), is_stuck=bool(predictor.computed and not keys))
    for failure in failures:
        context.log(str(failure))
    return result


def release_predictor(context: RunContext) -> None:
    """Drop the predictor that is kept between chunks, so that another model can load."""
    _held_predictor(context).clear()


def sum_by_checkpoint(results: Iterable[ChunkResult]) -> Iterator[ChunkResult]:
    """Yield each checkpoint's results as one sum, in the order in which they first appear."""
    grouped = dict[str, list[ChunkResult]]()
    for result in results:
        grouped.setdefault(result.checkpoint, []).append(result)
    for name, group in grouped.items():
        work = replace(sum((result.work for result in group), Work()), requests_cached=0)
        yield ChunkResult(name, work, frozenset().union(*(result.keys for result in group)))


@once_per_run
def _held_predictor(context: RunContext) -> dict[str, Predictor]:
    return {}
