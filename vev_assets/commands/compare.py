"""`vev compare` brings two checkpoints or recipes up to date, and judges the second against the first."""

from numbers import Real

from vev_assets.checkpoints.lineage import find_runs, run_of
from vev_assets.commands.naming import current_plan, seeds_named
from vev_assets.config.home import Home
from vev_assets.core.errors import Failure, VevError
from vev_assets.core.progress import Log
from vev_assets.pipeline.analysis.controls import with_controls
from vev_assets.pipeline.analysis.recipes import Recipe
from vev_assets.pipeline.analysis.standings import judge_recipes
from vev_assets.pipeline.analysis.verdicts import Pair, compare
from vev_assets.pipeline.runner.update import Launcher, load_or_evaluate
from vev_assets.report.blocks import Block, as_text, titled_list
from vev_assets.report.gate import gate_on
from vev_assets.report.schema import Comparison
from vev_assets.report.sections import answers, controls, recipes, verdicts


def compare_named(
    home: Home,
    log: Log,
    launch: Launcher,
    first: str,
    second: str,
    *,
    gating: bool = False,
    quick: bool = False,
    margin: float | None = None,
) -> tuple[Comparison, list[Failure]]:
    """Each side is a checkpoint, a run, a group of seeds, or several of these joined by commas."""
    if first == second:
        raise VevError(f"Both sides are {first}. Name two checkpoints.")
    if margin is not None and not (quick and isinstance(margin, Real) and 0 < float(margin) <= 100):
        raise VevError("A margin is for a quick comparison, and is in percentage points, above 0 and up to 100.")
    plan = current_plan(home)
    old, new = (Recipe(name, seeds_named(plan, name)) for name in (first, second))
    if shared := [name for name in old.checkpoints if name in new.checkpoints]:
        raise VevError(f"{shared[0]} is on both sides. Name two sides that have no checkpoint in common.")
    are_recipes = (old.checkpoints, new.checkpoints) != ([first], [second])
    if quick and are_recipes:
        raise VevError("A quick comparison is of two checkpoints, not of runs or groups. Name two, or compare in full.")
    results = load_or_evaluate(home, log, [*old.checkpoints, *new.checkpoints], launch, quick=quick, margin=margin)
    for checkpoint in (results.plan.checkpoints[name] for name in new.checkpoints):
        if gating and checkpoint.is_gone:
            raise VevError(
                f"{checkpoint.settings.model} is gone. Save it again; or drop --fail-on, to judge its last results."
            )
    if are_recipes:
        return judge_recipes(results, old, new), results.failures
    run = run_of(find_runs(results.plan.registry), second)
    is_previous = bool(run and run.before(second)[:1] == [first])
    (comparison,) = compare(results, [Pair(first, second, is_previous, margin=margin)])
    return with_controls(results, comparison), results.failures


def page(comparison: Comparison) -> list[Block]:
    if comparison.seeds:
        return [*recipes.details(comparison), *verdicts.warnings([comparison]), recipes.paragraph(comparison)]
    table = [*verdicts.details(comparison), verdicts.LEGEND]
    table += [*answers.section(comparison.answers), *controls.section([comparison])]
    return [*table, *verdicts.warnings([comparison]), *verdicts.lines([comparison])]


def require_verdict(comparison: Comparison, *, gating: bool) -> None:
    """Raise if there is no overall verdict, unless a gate can still find a benchmark worse."""
    overall = comparison.overall
    if overall.reason and not (gating and gate_on([comparison]).worse):
        examples = titled_list("For example:", overall.examples)
        raise VevError(as_text([f"There is no verdict, since {overall.reason}.", *examples]))
