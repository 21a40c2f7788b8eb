"""The Sev rule: two images match when their 256-bit average hashes differ in at most 6 bits."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

RULE = "256-bit average hash within 6 bits"
MAX_DISTANCE = 6
_PAIRS_AT_ONCE = 2_000_000


def average_hash(image: Image.Image) -> bytes:
    import imagehash

    return np.packbits(imagehash.average_hash(image, hash_size=16).hash).tobytes()


def nearest(queries: Sequence[bytes], corpus: Sequence[bytes]) -> list[tuple[int, int, int]]:
    """(query, its nearest corpus entry, their distance) for each query that has one within the rule."""
    if not queries or not corpus:
        return []
    asked, known = (np.frombuffer(b"".join(hashes), np.uint64).reshape(-1, 4) for hashes in (queries, corpus))
    words = np.ascontiguousarray(known.T)  # (4, corpus)
    step = max(1, _PAIRS_AT_ONCE // len(known))
    matches = []
    for start in range(0, len(asked), step):
        block = asked[start : start + step]
        distances = np.zeros((len(block), len(known)), np.uint16)
        for word in range(4):
            distances += np.bitwise_count(block[:, word, None] ^ words[word])
        for row, column in enumerate(distances.argmin(axis=1)):
            if distances[row, column] <= MAX_DISTANCE:
                matches.append((start + row, int(column), int(distances[row, column])))
    return matches
