"""Real processes, on a model that needs no torch and writes down what it is asked."""

import os
import sys
import time

import duckdb
import polars as pl

from vev_assets_tests.support.forks import Fork

FACTORY = """
import os, random, time
from vev_assets.core.requests import Prediction

class Slow:
    def __init__(self, folder):
        self.name, self.log = folder.name, folder.parents[1] / "asked.log"
        if (self.log.parent / "busy").exists() and not self._is_first("busy"):
            raise MemoryError("the device is taken")
        self.is_sick = (self.log.parent / "sick").exists() and self._is_first("sick")

    def _is_first(self, name):
        try:
            return not (self.log.parent / f"{name}.taken").touch(exist_ok=False)
        except FileExistsError:
            return False

    def predict(self, requests):
        time.sleep(float((self.log.parent / "seconds").read_text()))
        if (self.log.parent / "die").exists() and self._is_first("die"):
            os._exit(9)
        if self.is_sick:
            raise MemoryError("no room for a batch")
        with self.log.open("a") as log:
            log.write("".join(f"{os.getpid()} {self.name} {request.key}\\n" for request in requests))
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


def command():
    return [sys.executable, "-c", _VEV, "0"]


def start(lab, *arguments, largest_file=0, stdout=None):
    return Fork(_VEV, [str(largest_file), *arguments], {**os.environ, "VEV_HOME": str(lab.root)}, stdout)


def finish(process):
    """Its exit code and what it said. One that hangs fails the test."""
    try:
        said = process.communicate(timeout=180)[1]
    finally:
        process.kill()
    return process.returncode, said


def asked(lab):
    return [request for _, request in asked_of(lab)]


def asked_of(lab):
    """Each request, after the id of the process that answered it."""
    lines = path.read_text().split("\n")[:-1] if (path := lab.root / "asked.log").exists() else []
    return [(int(process), request) for process, request in (line.split(" ", 1) for line in lines)]


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def outcome(lab):
    report = lab.read("report.json")
    with duckdb.connect(lab.home.database, read_only=True) as database:
        scores = database.sql("select * from scores order by all").fetchall()
    lines = [{**line, "seconds": 0} for line in lab.read("predictions.jsonl")]
    return report["results"], report["verdicts"], report["failures"], scores, lines


def stored(lab):
    files = lab.home.predictions.rglob("[!.]*.parquet")
    return [f"{path.parent.name} {key}" for path in files for key in pl.read_parquet(path, glob=False)["request_key"]]
