import io

import numpy as np
import pytest
from PIL import Image

from vev_assets.core.errors import VevError
from vev_assets.core.images import decode
from vev_assets_tests.support.pictures import png, stored


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(("mode", "kind"), [("RGB", "PNG"), ("RGBA", "PNG"), ("P", "PNG"), ("CMYK", "TIFF")])
def test_every_mode_arrives_as_rgb(mode, kind):
    image = decode(saved(Image.new("RGB", (4, 4), "red").convert(mode), kind))
    assert (image.mode, image.getpixel((0, 0))) == ("RGB", (255, 0, 0))


@pytest.mark.parametrize(("mode", "value"), [("L", 100), ("I;16", 25700)])
def test_grey_keeps_its_brightness(mode, value):
    assert decode(saved(Image.new(mode, (4, 4), value))).getpixel((0, 0)) == (100, 100, 100)


def test_transparency_is_white():
    assert decode(saved(Image.new("RGBA", (4, 4), (0, 0, 0, 0)))).getpixel((0, 0)) == (255, 255, 255)


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert decode(saved(Image.new("RGB", (8, 4)), "JPEG", exif=exif)).size == (4, 8)


def test_pixels_arrive_identical(tmp_path):
    board = Image.fromarray((np.indices((8, 8)).sum(axis=0) % 2 * 255).astype(np.uint8)).convert("RGB")
    assert stored(tmp_path, saved(board)).open().tobytes() == board.tobytes()


@pytest.mark.parametrize("data", [b"", b"not an image", png(0)[:80]])
def test_corrupt_bytes_are_a_plain_error(data):
    with pytest.raises(VevError, match="the image"):
        decode(data)


def test_an_image_that_changed_is_not_passed_off_as_the_old_one(tmp_path):
    image = stored(tmp_path, png(0))
    image.path.write_bytes(png(1))
    with pytest.raises(VevError, match="changed"):
        image.open()
