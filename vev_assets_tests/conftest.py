"""Fixtures import what they need, so that the tests of `core` and `models` run with no Dagster or polars."""

import gc
import os
from functools import cache
from pathlib import Path

import pytest

gc.set_threshold(50_000)  # By default, a fifth of the time goes on scanning the objects of torch and Dagster.
_SITE = str(Path(__file__).parent / "support/site")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), _SITE)))


@pytest.fixture(autouse=True)
def _freeze_survivors():
    """Keep what is imported or cached out of later collections, such as the one that frees a model."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _spare_repeats():
    from vev_assets_tests.support import repeats

    with pytest.MonkeyPatch.context() as patch:
        repeats.spare(patch)
        yield


@pytest.fixture(scope="session")
def reference():
    """Real items and recorded replies, which belong to others and are read in place."""
    folder = os.environ.get("VEV_REFERENCE_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder).resolve()
    if folder or os.environ.get("VEV_REQUIRE_REFERENCE_DATA"):
        pytest.fail(f"VEV_REFERENCE_DATA names no folder: {folder}")
    pytest.skip("needs the reference data: set VEV_REFERENCE_DATA")


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    from vev_assets_tests.support import random_models

    return cache(lambda family, **options: random_models.save(tmp_path_factory.mktemp(family), family, **options))


@pytest.fixture
def lab(tmp_path, monkeypatch):
    from vev_assets_tests.support.lab import Lab

    root = tmp_path / "my home [1]"
    root.mkdir()
    monkeypatch.setenv("VEV_HOME", str(root))
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    return Lab(root)


@pytest.fixture
def corpus(tmp_path):
    (folder := tmp_path / "my corpus [1]").mkdir()
    return folder


@pytest.fixture
def hub(tmp_path, monkeypatch):
    from huggingface_hub import constants

    from vev_assets_tests.support.hub import Hub

    stand_in = Hub()
    monkeypatch.setattr(constants, "ENDPOINT", stand_in.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", stand_in.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    yield stand_in
    stand_in.close()


@pytest.fixture
def stubbed(lab, monkeypatch):
    """Commands in this process load the lab's stub too."""
    from vev_assets.models.manager import ModelManager
    from vev_assets_tests.support.lab import StubManager

    monkeypatch.setattr(ModelManager, "open", StubManager.open)
    monkeypatch.setattr(ModelManager, "lab", lab, raising=False)


@pytest.fixture
def vev(lab):
    """The command, in this process."""
    from click.testing import CliRunner

    from vev_assets.cli import main

    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def server(monkeypatch):
    from vev_assets.models.served import client
    from vev_assets_tests.support.server import Server

    monkeypatch.setattr(client, "FIRST_WAIT", 0.01)
    yield (stand_in := Server())
    stand_in.close()


@pytest.fixture(scope="session")
def mega_folder(tmp_path_factory):
    """A folder in which MEGA-Bench's evaluator is installed."""
    from vev_assets_tests.support import mega

    return mega.installed(tmp_path_factory.mktemp("mega") / "my evaluator [1]")


@pytest.fixture(scope="session")
def unbroken_outcome(tmp_path_factory):
    from vev_assets_tests.support.lab import Lab
    from vev_assets_tests.support.processes import outcome, set_up

    set_up(other := Lab(tmp_path_factory.mktemp("unbroken")), 60, 0)
    other.real_models = True
    other.run()
    return outcome(other)


@pytest.fixture
def unbroken(lab, unbroken_outcome):
    """Set the lab up, and return what a run that is never interrupted gives on the same work."""
    from vev_assets_tests.support.processes import set_up

    set_up(lab, 60, 0.04)
    return unbroken_outcome
