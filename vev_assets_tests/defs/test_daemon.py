"""The real daemon, beside a trainer that saves shard by shard."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import dagster as dg
import transformers

from vev_assets.defs.instance import open_instance
from vev_assets_tests.support.lab import SETTINGS, verdict
from vev_assets_tests.support.processes import until
from vev_assets_tests.support.random_models import trained


def test_a_checkpoint_saved_shard_by_shard_gets_one_run_and_a_verdict(lab, random_model, tmp_path):
    base = random_model("llava")
    network = transformers.AutoModelForImageTextToText.from_pretrained(trained(base, tmp_path / "a", "language_model"))
    network.save_pretrained(saved := tmp_path / "sharded", max_shard_size="600KB")
    lab.settings(SETTINGS.replace("models/base", str(base)) + '[watch]\nfolders = ["run"]\nsettle_seconds = 1')
    (folder := lab.root / "run/checkpoint-100").mkdir(parents=True)
    programs = Path(sys.executable).parent
    environment = {**os.environ, "DAGSTER_HOME": str(lab.home.dagster), "PATH": f"{programs}:{os.environ['PATH']}"}
    command = [programs / "dagster-daemon", "run", "--workspace", Path(__file__).parents[2] / "workspace.yaml"]

    with open_instance(lab.home) as instance, (tmp_path / "daemon.log").open("w") as log:

        def next_tick():
            since = time.time()

            def finished_since():
                for state in instance.all_instigator_state():
                    for tick in instance.get_ticks(state.instigator_origin_id, state.selector_id, after=since):
                        if tick.end_timestamp:
                            return tick
                return time.sleep(0.3)

            return until(finished_since)

        daemon = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
        try:
            shutil.copy(saved / "config.json", folder)
            *first, last = sorted(saved.glob("*.safetensors"))
            for path in first:
                shutil.copy(path, folder)
            assert "index.json is missing" in next_tick().skip_reason
            shutil.copy(saved / "model.safetensors.index.json", folder)
            (folder / last.name).write_bytes(last.read_bytes()[:-100])
            assert f"{last.name} is not whole" in next_tick().skip_reason
            assert instance.get_runs_count() == 0

            shutil.copy(last, folder)
            until(lambda: time.sleep(0.3) or any(run.is_finished for run in instance.get_runs()))
            assert next_tick().skip_reason == "Nothing is new."
            assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.SUCCESS]
        finally:
            os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()
    assert verdict(lab.read("report.json"), "checkpoint-100")["verdict"] == "unclear"
    assert "checkpoint-100: unclear against base" in (tmp_path / "daemon.log").read_text()
