"""The Dagster instance that `vev run` shares with `make report` and `make ui`."""

import os
import shutil
from pathlib import Path

import dagster as dg

from vev_assets.pipeline.home import Home


def open_instance(home: Home) -> dg.DagsterInstance:
    folder = Path(os.environ.get("DAGSTER_HOME") or home.dagster)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "dagster.yaml").exists():
        shutil.copy(Path(__file__).with_name("dagster.yaml"), folder)
    return dg.DagsterInstance.from_config(str(folder))
