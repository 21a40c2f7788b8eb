"""Real processes, on a model that needs no torch and writes down what it is asked."""

import os
import subprocess
import sys
import time

FACTORY = """
import random, time
from vev_assets.core.requests import Prediction

class Slow:
    def __init__(self, folder):
        self.name, self.log = folder.name, folder.parents[1] / "asked.log"

    def predict(self, requests):
        time.sleep(float((self.log.parent / "seconds").read_text()))
        with self.log.open("a") as log:
            log.write("".join(f"{self.name} {request.key}\\n" for request in requests))
        chances = [random.Random(self.name + request.key) for request in requests]
        return [Prediction(logits=[chance.random() for _ in range(3)]) for chance in chances]

def build(spec):
    return Slow(spec.folder)
"""
_VEV = """
import resource, sys
from vev_assets.store import predictions
from vev_assets.cli import main
predictions.SECONDS_BETWEEN_SAVES = 0.05
if limit := int(sys.argv.pop(1)):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
main()
"""


def set_up(lab, items, seconds_a_batch):
    (lab.root / "slow.py").write_text(FACTORY)
    (lab.root / "seconds").write_text(str(seconds_a_batch))
    lab.table(lab.rows(items))
    lab.checkpoint("next")
    own = "".join(f'[checkpoints.{n}]\nmodel = "models/{n}"\nfactory = "slow.py:build"\n' for n in ("base", "next"))
    lab.settings('[benchmarks.colours]\npath = "colours.jsonl"\n' + own)


def start(lab, *arguments, largest_file=0):
    command = [sys.executable, "-c", _VEV, str(largest_file), *arguments]
    environment = {**os.environ, "VEV_HOME": str(lab.root)}
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(process):
    """Its exit code and what it said. One that hangs fails the test."""
    try:
        said = process.communicate(timeout=180)[1]
    finally:
        process.kill()
    return process.returncode, said


def asked(lab):
    return path.read_text().splitlines() if (path := lab.root / "asked.log").exists() else []


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found
