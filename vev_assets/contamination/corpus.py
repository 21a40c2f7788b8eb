"""The images of a training corpus, and their hashes."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vev_assets.contamination.average_hash import average_hash
from vev_assets.core.errors import VevError
from vev_assets.core.files import walk
from vev_assets.core.hashing import digest_bytes
from vev_assets.core.images import decode

_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".ppm", ".jp2"}


@dataclass(frozen=True)
class Hashed:
    path: Path
    digest: str | None = None
    average_hash: bytes | None = None
    error: str | None = None


def list_images(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise VevError(f"{folder} is not a folder. Point `path` at a folder of training images.")
    if images := [path for path in walk(folder) if path.suffix.lower() in _SUFFIXES]:
        return images
    raise VevError(f"{folder} holds no image files. Point `path` at a folder of training images.")


def hash_images(paths: Iterable[Path]) -> Iterator[Hashed]:
    """In order, on threads: Pillow decodes outside the interpreter's lock."""
    remaining = iter(paths)
    with ThreadPoolExecutor() as pool:
        while chunk := list(islice(remaining, 256)):
            yield from pool.map(_hash_image, chunk)


def _hash_image(path: Path) -> Hashed:
    try:
        data = path.read_bytes()
        return Hashed(path, digest_bytes(data), average_hash(decode(data)))
    except OSError as error:
        return Hashed(path, error=f"the file cannot be read ({error.strerror})")
    except VevError as error:
        return Hashed(path, error=str(error))
