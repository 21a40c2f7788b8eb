"""`vev compare`."""

import click

from vev_assets.cli.common import fail_if_any, json_option, launch, log, plain_errors, print_result, working
from vev_assets.cli.gate import fail_on_option, pass_or_exit
from vev_assets.config.home import Home


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--quick", is_flag=True, help="Ask growing samples, and stop when the verdict is known.")
@click.option("--margin", type=float, metavar="POINTS", help="With --quick, also stop once the two are this close.")
@fail_on_option
@json_option
def compare(a: str, b: str, quick: bool, margin: float | None, fail_on: str | None, as_json: bool) -> None:
    """Say whether checkpoint B is better or worse than A, or that it is unclear.

    A and B may also be two runs, or two groups of seeds, whose verdict then counts seed noise. Whatever either lacks is
    evaluated first. With no verdict, the command says why and fails.
    """
    from vev_assets.commands.compare import compare_named, page, require_verdict
    from vev_assets.report.gate import gate_on

    with working():
        comparison, failures = compare_named(
            Home.from_environment(), log, launch, a, b, gating=bool(fail_on), quick=quick, margin=margin
        )
    print_result(comparison.to_json(), page(comparison), as_json=as_json)
    fail_if_any("The comparison is incomplete:", failures)
    with plain_errors():
        require_verdict(comparison, gating=bool(fail_on))
    if fail_on:
        pass_or_exit(gate_on([comparison]), fail_on)
