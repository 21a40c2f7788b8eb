"""The `vev` command. Each subcommand imports what it needs, so that --help is quick."""

import atexit
import gc

import click

import vev_assets
from vev_assets.cli.cache import cache
from vev_assets.cli.compare import compare
from vev_assets.cli.diagnose import diagnose
from vev_assets.cli.export import export
from vev_assets.cli.init import init
from vev_assets.cli.list import list_
from vev_assets.cli.overlap import index, overlap
from vev_assets.cli.rank import rank
from vev_assets.cli.run import run
from vev_assets.cli.score import score
from vev_assets.cli.show import show
from vev_assets.cli.status import status
from vev_assets.cli.ui import ui
from vev_assets.cli.worker import worker


@click.group(
    commands=[init, list_, run, ui, worker, compare, diagnose, rank, status, show, score, export, overlap, index, cache]
)
@click.version_option(vev_assets.__version__)
def main() -> None:
    """Evaluate vision-language checkpoints. Settings, caches and reports live in VEV_HOME (default ./data)."""
    gc.set_threshold(50_000)  # By default, collections take a fifth of the time that Dagster and torch need to load.
    atexit.register(gc.freeze)  # Taking their objects apart at the end would take another second or two.
