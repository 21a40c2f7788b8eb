"""`vev diagnose`."""

import click

from vev_assets.cli.common import fail_if_any, json_option, launch, print_result, working
from vev_assets.config.home import Home


@click.command()
@click.argument("checkpoint")
@click.option("--benchmark", "benchmarks", multiple=True, metavar="NAME", help="Only this one. It may be repeated.")
@click.option(
    "--items",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many of each benchmark to sample.  [default: `items` under [diagnose], or 200]",
)
@json_option
def diagnose(checkpoint: str, benchmarks: tuple[str, ...], items: int | None, as_json: bool) -> None:
    """Say whether a checkpoint looks at the image, and whether the order of the options sways it.

    A sample of each benchmark is asked as it is, without the image, and with its options rotated. Stored predictions
    are reused. The figures enter no verdict.
    """
    from vev_assets.commands.diagnose import diagnose_named
    from vev_assets.report.schema import FORMAT
    from vev_assets.report.sections import answers, diagnoses

    with working():
        name, rows, shares, failures = diagnose_named(Home.from_environment(), launch, checkpoint, benchmarks, items)
    result = {"format": FORMAT, "checkpoint": name, "benchmarks": list(map(vars, rows))}
    result |= {"answers": list(map(vars, shares)), "failures": list(map(vars, failures))}
    print_result(result, [*diagnoses.section(rows), *answers.section(shares)], as_json=as_json)
    fail_if_any("The diagnosis is incomplete:", failures)
