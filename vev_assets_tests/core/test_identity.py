import hashlib
import os
from dataclasses import replace
from pathlib import Path

import pytest

from vev_assets.core import hashing
from vev_assets.core.files import replacing
from vev_assets.core.images import ImageRef
from vev_assets.core.requests import Request, Turn

REQUEST = Request((Turn("user", (ImageRef("00", Path("here")), "Which?")),), ("A", "B"))


def test_request_keys_are_stable_so_that_stored_predictions_stay_found():
    written = b'[[["user", [{"image": "00"}, "Which?"]]], ["A", "B"], "", 0, null]'
    assert REQUEST.key == hashlib.sha256(written).hexdigest()


def test_all_that_a_model_gets_is_in_the_key_and_nothing_else():
    def asking(*parts):
        return replace(REQUEST, turns=(Turn("user", parts),))

    others = [
        replace(REQUEST, cue="Answer:"),
        replace(REQUEST, candidates=("A", "B", "C")),
        replace(REQUEST, max_side=448),
        replace(REQUEST, max_new_tokens=8),
        asking(ImageRef("01", Path("here")), "Which?"),
        asking("00", "Which?"),
    ]
    assert len({request.key for request in [REQUEST, *others]}) == 7
    assert asking(ImageRef("00", Path("elsewhere")), "Which?").key == REQUEST.key


def test_a_file_is_read_once_until_it_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr(hashing, "_SETTLE_SECONDS", -1)
    reads, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *arguments: reads.append(1) or file_digest(*arguments))
    path = tmp_path / "weights"
    path.write_bytes(b"old")
    before = path.stat()
    first = hashing.digest_file(path, tmp_path / "memo")
    assert (hashing.digest_file(path, tmp_path / "memo"), len(reads)) == (first, 1)

    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the same size and modification time, as `cp -p` leaves
        path.write_bytes(b"new")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert hashing.digest_file(path, tmp_path / "memo") == hashing.digest_bytes(b"new")


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
