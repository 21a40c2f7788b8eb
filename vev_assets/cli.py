"""The `vev` command. Each subcommand imports what it needs, so that --help is quick."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click

import vev_assets
from vev_assets.core.errors import VevError
from vev_assets.core.files import signature

_json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")


@click.group()
@click.version_option(vev_assets.__version__)
def main() -> None:
    """Evaluate vision-language checkpoints. Settings, caches and reports live in VEV_HOME (default ./data)."""


@main.command()
@_json_option
def run(as_json: bool) -> None:
    """Bring everything up to date, and write the report."""
    from vev_assets.definitions import defs
    from vev_assets.defs.console import RUN_CONFIG
    from vev_assets.defs.instance import open_instance
    from vev_assets.pipeline.home import Home

    home = Home.from_environment()
    report = home.reports / "report.json"
    before = signature(report)
    with _plain_errors(), open_instance(home) as instance, redirect_stdout(sys.stderr if as_json else sys.stdout):
        job = defs.resolve_job_def("report_job")
        result = job.execute_in_process(RUN_CONFIG, instance=instance, raise_on_error=False)
    if as_json and signature(report) != before:
        click.echo(report.read_text(), nl=False)
    sys.exit(0 if result.success else 1)


@main.command()
@click.argument("benchmark")
@click.argument("replies", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--path",
    "copy",
    type=click.Path(exists=True, path_type=Path),
    help="A local copy of the benchmark, for its answers where REPLIES has none.",
)
@_json_option
def score(benchmark: str, replies: Path, copy: Path | None, as_json: bool) -> None:
    """Score recorded replies, with no model and no images.

    BENCHMARK is a built-in name, a name in vev.toml, or the file of your own table. REPLIES is a VLMEvalKit result
    file, a folder of MME's text files, LLaVA's JSONL, or any table with the columns `id` and `prediction`.
    """
    from vev_assets.pipeline.home import Home
    from vev_assets.pipeline.replies import score_replies
    from vev_assets.report.blocks import as_text

    with _plain_errors():
        scored = score_replies(Home.from_environment(), benchmark, replies, copy)
    click.echo(json.dumps(scored.to_json(), indent=1) if as_json else as_text(scored.page()))
    if scored.errors:
        raise click.ClickException("\n".join([f"{len(scored.errors):,} bad rows were left out:", *scored.errors[:20]]))


@main.group(invoke_without_command=True)
@_json_option
@click.pass_context
def cache(context: click.Context, as_json: bool) -> None:
    """Show the stored vision features, by tower."""
    context.obj = as_json
    if context.invoked_subcommand is None:
        from vev_assets.pipeline import features
        from vev_assets.pipeline.home import Home

        with _plain_errors():
            _show_cache(features.survey(Home.from_environment()), as_json)


@cache.command()
@click.option("--max-gb", type=click.FloatRange(0, 1e9), help="The size to get down to.  [default: cache.max_gb]")
@click.option("--older-than", type=click.FloatRange(0), metavar="DAYS", help="Also remove what is unused this long.")
@click.option("--all", "everything", is_flag=True, help="Remove all features.")
@_json_option
@click.pass_obj
def prune(json_before: bool, max_gb: float | None, older_than: float | None, everything: bool, as_json: bool) -> None:
    """Remove the features used longest ago. No prediction is lost."""
    from vev_assets.pipeline import features
    from vev_assets.pipeline.home import Home

    with _plain_errors():
        pruned = features.prune(Home.from_environment(), 0 if everything else max_gb, older_than)
        _show_cache(pruned, as_json or json_before)


def _show_cache(survey: Mapping[str, Any], as_json: bool) -> None:
    from vev_assets.report.blocks import as_text
    from vev_assets.report.features import page

    click.echo(json.dumps(survey, indent=1) if as_json else as_text(page(survey)))


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (VevError, OSError) as error:
        raise click.ClickException(str(error)) from error
