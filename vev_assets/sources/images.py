"""Images by content hash."""

from pathlib import Path

from vev_assets.core.files import signature, write_whole
from vev_assets.core.hashing import digest_bytes
from vev_assets.core.images import ImageRef


class ImageStore:
    """Keeps images that came inside tables, byte for byte. One that is a file already stays where it is."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.watched: dict[str, str] = {}  # every file asked for or written, there or not, and its signature then

    def add(self, image: bytes | Path) -> ImageRef:
        """Raises OSError for a file that cannot be read."""
        if isinstance(image, Path):
            self.watched[str(image)] = signature(image)
            return ImageRef(digest_bytes(image.read_bytes()), image)
        digest = digest_bytes(image)
        path = self._folder / digest[:2] / digest
        if str(path) not in self.watched:
            save_unless_there(path, image)
            self.watched[str(path)] = signature(path)
        return ImageRef(digest, path)


def save_unless_there(path: Path, data: bytes) -> None:
    """An untouched file keeps its signature, and so all that was built from it stays fresh."""
    if not path.exists() or path.read_bytes() != data:
        write_whole(path, data, durable=False)
