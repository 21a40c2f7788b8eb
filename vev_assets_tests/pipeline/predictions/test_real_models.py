"""Random-weight checkpoints and their adapters, from vev.toml to the report."""

import json
import shutil

import numpy as np
import pytest

from vev_assets.pipeline.runner.selection import UPSTREAMS, Selection
from vev_assets.pipeline.runner.update import update
from vev_assets_tests.support.lab import SETTINGS, failures
from vev_assets_tests.support.random_models import lora, trained

pytestmark = pytest.mark.slow


@pytest.fixture
def base(lab, random_model):
    lab.real_models = True
    return shutil.copytree(random_model("qwen3_5"), lab.root / "models/base", dirs_exist_ok=True)


def checkpoints(*names):
    return SETTINGS + "".join(f'[checkpoints.{name}]\nmodel = "models/{name}"\n' for name in names)


def work(report):
    assert not failures(report)
    return tuple(report["work"][name] for name in ("model_loads", "requests_run", "images_encoded"))


def test_an_image_is_encoded_once_across_benchmarks_and_checkpoints(lab, base):
    lab.table([{**row, "question": "And now?"} for row in lab.rows(8)], "more")
    trained(base, lab.root / "models/tuned", "language_model", "merger")
    lab.settings(checkpoints("tuned") + '[benchmarks.more]\npath = "more.jsonl"')
    assert work(lab.run()) == (2, 28, 8)
    assert work(lab.run()) == (0, 0, 0)


def test_adapters_load_their_base_once_wherever_they_are_listed(lab, base):
    trained(base, lab.root / "models/whole", "language_model")
    for name in ("a", "bb"):
        lora(base, lab.root / "models" / name)
    lab.settings(checkpoints("a", "whole", "bb"))
    report = lab.run()
    assert work(report) == (2, 24, 6)
    assert [run["base"] for run in report["runs"]] == [None, str(base), None, str(base)]
    assert len({tuple(row["logits"]) for row in lab.read("predictions.jsonl") if row["id"] == "0"}) == 4


def test_an_adapter_trained_on_another_machine_needs_its_base_named(lab, base):
    config = lora(base, lab.root / "models/a") / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"base_model_name_or_path": "/scratch/gone"}))
    lab.settings(checkpoints("a"))
    assert "Set `base` under [checkpoints.a]" in failures(lab.run())
    lab.settings(checkpoints("a") + 'base = "models/base"')
    assert work(lab.run()) == (1, 6, 0)


def test_a_new_base_under_an_adapter_runs_it_again(lab, base):
    lora(base, lab.root / "models/a")
    lab.settings(checkpoints("a"))
    lab.run()
    shutil.copytree(trained(base, lab.root / "new", "language_model"), base, dirs_exist_ok=True)
    assert work(lab.run()) == (1, 12, 0)


def test_the_report_says_when_a_slower_path_was_taken(lab, random_model):
    lab.real_models = True
    shutil.copytree(random_model("paligemma"), lab.root / "models/base", dirs_exist_ok=True)
    for _ in range(2):
        assert any("6 of 6 items took a slower path" in warning for warning in lab.run()["warnings"])


def test_the_cache_command_shows_and_prunes(lab, base, vev):
    lab.settings(SETTINGS + '[cache]\npath = "elsewhere"\nmax_gb = 1')
    lab.run()
    shown = json.loads(vev("cache", "--json").stdout)
    assert (shown["path"], shown["max_bytes"]) == (str(lab.root / "elsewhere"), 10**9)
    assert shown["bytes"] == sum(path.stat().st_size for path in lab.root.rglob("*.features")) > 0
    assert [tower["model"] for tower in shown["towers"]] == [str(base)]
    assert f"{shown['images']} images" in " ".join(vev("cache").stdout.split())

    assert json.loads(vev("cache", "prune", "--older-than", 1, "--json").stdout)["removed_images"] == 0
    half = json.loads(vev("cache", "prune", "--max-gb", shown["bytes"] / 2e9, "--json").stdout)
    assert 0 < half["bytes"] <= shown["bytes"] / 2
    assert "features of 0 images" in " ".join(vev("cache", "prune", "--all").stdout.split())
    assert work(lab.run()) == (0, 0, 0)


@pytest.mark.parametrize(("other", "loads"), [("bb", 1), ("whole", 2)])
def test_models_that_take_turns_in_a_quick_run_answer_as_each_does_alone(lab, base, other, loads):
    trained(base, lab.root / "models/whole", "language_model")
    for name in ("a", "bb"):
        lora(base, lab.root / "models" / name)
    lab.table(lab.rows(45))
    lab.settings(checkpoints("a", other).replace('\n[checkpoints.base]\nmodel = "models/base"', ""))

    def logits(quick):
        results = update(lab.context(), Selection(UPSTREAMS["report"], checkpoints=("a", other), quick=quick)).results
        assert sum(side.work.model_loads for side in results.evaluations.values()) == loads
        cells = [cell for side in results.evaluations.values() for cell in side.cells.values()]
        return np.array(
            [[row or [np.nan] * 3 for row in cell.answers(results.tables)["logits"].to_list()] for cell in cells]
        )

    in_turns = logits(quick=True)
    shutil.rmtree(lab.home.predictions)
    shutil.rmtree(lab.home.cache("tables"))
    assert np.nanmax(np.abs(in_turns - logits(quick=False))) < 1e-4 < np.nanmax(np.abs(in_turns[0] - in_turns[1])) / 100
    assert np.isfinite(in_turns[..., 0]).sum() > 2 * 20  # There was more than one look.
