import random

from PIL import Image

from vev_assets.core.hashing import digest_bytes
from vev_assets.core.images import ImageRef, encode_png

COLOURS = ("red", "green", "blue")


def picture(seed, colour="red", size=(64, 64)):
    """Blocks of a colour on white. The corner always has the colour, and no two seeds are near copies."""
    chance = random.Random(seed)
    blocks = Image.new("RGB", (8, 8), "white")
    for spot in [0, *chance.sample(range(64), 30)]:
        blocks.paste(colour, (spot % 8, spot // 8, spot % 8 + 1, spot // 8 + 1))
    return blocks.resize(size, Image.Resampling.NEAREST)


def png(*arguments, **options):
    return encode_png(picture(*arguments, **options))


def stored(folder, data):
    path = folder / digest_bytes(data)
    path.write_bytes(data)
    return ImageRef(path.name, path)
