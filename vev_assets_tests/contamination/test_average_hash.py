import imagehash
import numpy as np

from vev_assets.contamination.average_hash import average_hash, nearest
from vev_assets_tests.support.pictures import picture


def test_the_hash_is_imagehashs_at_256_bits():
    assert average_hash(picture(0)).hex() == str(imagehash.average_hash(picture(0), hash_size=16))


def test_six_bits_match_and_seven_do_not():
    def differing_in(count):
        return np.packbits(np.isin(np.arange(256), np.arange(count) * 37)).tobytes()

    far, blank = bytes([255] * 32), bytes(32)
    assert nearest([differing_in(7), differing_in(6), differing_in(0)], [far, blank]) == [(1, 1, 6), (2, 1, 0)]
    assert nearest([blank], [far]) == nearest([blank], []) == []
