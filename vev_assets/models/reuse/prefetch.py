"""Work done ahead in threads, by a bounded amount."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def map_in_threads(function: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """In order. Unlike an executor's own `map`, it does not start on every item at once."""
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Future[U]] = deque()
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def one_ahead(batches: Iterator[list[T]]) -> Iterator[list[T]]:
    """Make the next batch while the caller uses this one."""

    def advance() -> list[T]:
        return next(batches, [])

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(advance)
        while batch := coming.result():
            coming = pool.submit(advance)
            yield batch
