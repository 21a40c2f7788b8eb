"""One run at a time in a home. The system frees the lock when its holder dies, however it dies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from vev_assets.pipeline.home import Home


@contextmanager
def in_turn(home: Home, say: Callable[[str], None]) -> Iterator[None]:
    """The run that waited finds the other's predictions stored, and never competes with it for the device."""
    home.root.mkdir(parents=True, exist_ok=True)
    lock = _lock(home)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Another run is at work in {home.root}. Waiting for it to end.")
        lock.acquire(poll_interval=0.2)
    try:
        yield
    finally:
        lock.release()


def is_busy(home: Home) -> bool:
    try:
        with _lock(home).acquire(blocking=False):
            return False
    except Timeout:
        return True


def _lock(home: Home) -> FileLock:
    return FileLock(home.root / ".vev.lock", thread_local=False)
