"""Fill the templates. They escape all that they are given, and a page loads nothing and runs only its own scripts."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, ClassVar

import jinja2
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from vev_assets.core.names import counted, task_label
from vev_assets.report import readings, suite_table
from vev_assets.report.document import ON_A_PAGE, gate_warnings, newest_only, standings_warnings
from vev_assets.report.examples import Examples, ItemView
from vev_assets.report.formatting import number, with_interval
from vev_assets.report.gate import gate_on
from vev_assets.report.schema import Comparison, Report
from vev_assets.report.sections import (
    answers,
    contamination,
    controls,
    diagnoses,
    domains,
    formats,
    leaderboard,
    provenance,
    results,
    router_statistics,
    runs,
    summary,
    verdicts,
)
from vev_assets.report.web import charts, privacy
from vev_assets.report.web.changed import changed_items

_TEMPLATES, _STATIC = Path(__file__).with_name("templates"), Path(__file__).with_name("static")
_CODE_SPAN = r"(?<![\w`])`([^`]+)`(?![\w`])"
_CARD_BYTES = 5_000_000  # with the changed items and the figures, the page stays under 15 MB
_LINES, _ROWS = 200, 300  # of a list of warnings; of a table that grows with the checkpoints or the categories


def report_html(report: Report, examples: Examples) -> bytes:
    """Return the page that is made to be sent on, and so holds no training image and no path of one."""
    names = (*report.newest, *(row["benchmark"] for row in report.benchmarks))
    templates = _templates(tuple(examples.training_places), tuple(name for name in names if "`" in name))
    shown, withhold = newest_only(report, ON_A_PAGE), privacy.withholding(examples.training_places)
    leading = [shown.baseline, shown.standings.ranking.best]  # These and the newest are seen without scrolling.
    columns = [name for name in dict.fromkeys([*leading, *shown.newest]) if name and name in shown.newest]
    cards, room = [], _CARD_BYTES
    for card in map(vars(templates.get_template("items.html").module)["card"], examples.cards):
        if (room := room - len(card.encode(errors="replace"))) < 0:
            break
        cards.append(card)
    (routers, routed), (first, others) = charts.routers(shown), _warnings(report)
    data = {"training": charts.training(report), "curves": examples.curves, "routers": routers}
    return _render(
        templates.get_template("report.html"),
        ["dom", "svg", "charts", "controls", "items"],
        report=report,
        shown=shown,
        examples=examples,
        data=data | {"checkpoints": examples.checkpoints, "bins": report.method["ece_bins"]},
        board=leaderboard.leaderboard(report, _ROWS),
        expected_label=leaderboard.EXPECTED,
        reading=readings.caption_if_written(vars(shown)),
        failures=privacy.failure_lines(report.failures),
        pressing=first,
        others=others,
        grids=[grid for subset in results.SUBSETS for grid in suite_table.grids_of(shown, columns, subset)],
        cards=cards,
        labels=[task_label(row["benchmark"], row["suite"]) for row in report.benchmarks],
        changed=changed_items(examples, withhold),
        routed=routed,
        overview=verdicts.overview(report.comparisons[-_ROWS:]),
        sections={
            "runs": list(runs.section(report))[1:],
            "recipes": list(runs.recipe_section(report))[1:],
            "controls": list(controls.section(report.on_the_newest))[1:],
            "answers": list(answers.section(shown.answers))[1:],
            "domains": list(domains.section(shown)),
            "formats": list(formats.section(shown)),
            "diagnoses": list(diagnoses.section(shown.diagnoses))[1:],
            "calibration": list(results.calibration(shown))[1:],
            "routing": router_statistics.reasons(shown),
            "contamination": list(contamination.section(shown))[1:],
            "sources": list(provenance.sources(newest_only(report, _ROWS))),
            "readings": list(provenance.cues_and_judges(shown)),
            "inference": [block for suite in results.suites_of(shown) for block in results.inference(shown, suite)],
            "method": [provenance.method_notes(report)],
        },
    )


def contamination_html(examples: Examples) -> bytes:
    return _render(_templates().get_template("contamination.html"), ["dom", "controls"], examples=examples)


def item_html(card: ItemView) -> bytes:
    return _render(_templates().get_template("item.html"), [], item=asdict(card))


def _warnings(report: Report) -> tuple[list[str], list[str]]:
    """Return the warnings that bear on the first screen, and those that are only about other checkpoints.

    Those on the newest checkpoint, the best and the baseline go first. What the verdicts say is not said again.
    """

    def prefixes(comparisons: Sequence[Comparison]) -> tuple[str, ...]:
        compared = {name for pair in comparisons for name in (pair.checkpoint, pair.against)} or set(report.newest)
        others = set(report.newest) - compared - {report.standings.ranking.best}
        return tuple(name + mark for name in others for mark in (" on ", ": "))

    unjudged, lesser = prefixes([*report.on_the_newest, *report.on_the_judged]), prefixes(report.on_the_newest)
    said, grave = gate_on(report.on_the_newest).worse, gate_on(report.on_the_judged).obstacles
    texts = [*gate_warnings(report), *report.warnings, *standings_warnings(report)]
    rest = [text for text in report.warnings if text.startswith(unjudged)]
    skipped = {*said, *rest}
    first = [text for text in dict.fromkeys(texts) if text not in skipped]
    return sorted(first, key=lambda text: (text not in grave, text.startswith(lesser))), rest


def _render(template: jinja2.Template, scripts: Sequence[str], **values: Any) -> bytes:
    by_name, style = {name: _script(name) for name in scripts}, Markup((_STATIC / "style.css").read_text("utf-8"))
    return template.render(scripts=by_name, style=style, **values).encode(errors="backslashreplace")


@cache
def _script(name: str) -> tuple[str, Markup]:
    """Return a script's hash, by which the page's security policy allows it, and its text."""
    text = (_STATIC / f"{name}.js").read_text("utf-8").replace("</script", r"<\/script")
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(), Markup(text)


class _Compiled(jinja2.BytecodeCache):
    """Compiles a template once in a process, whatever is withheld from it."""

    _code: ClassVar[dict[tuple[str, str], CodeType | None]] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key, bucket.checksum] = bucket.code


@cache
def _templates(withheld: tuple[str, ...] = (), names: tuple[str, ...] = ()) -> jinja2.Environment:
    """Return templates that print no path in the withheld places, and take no backtick in these names for code."""
    withhold = privacy.withholding(withheld)
    spans = re.compile("|".join([*(re.escape(escape(name)) for name in names), _CODE_SPAN]))

    def with_code(message: str) -> Markup:
        escaped = str(escape(withhold(message)))
        return Markup(spans.sub(lambda span: f"<code>{span[1]}</code>" if span[1] else span[0], escaped))

    loader = jinja2.FileSystemLoader(_TEMPLATES)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, finalize=withhold, bytecode_cache=_Compiled()
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"commas": "{:,}".format, "counted": counted, "with_code": with_code, "withheld": withhold}
    helpers: dict[str, Any] = {
        "number": number,
        "task_label": task_label,
        "with_interval": with_interval,
        "reach": charts.reach,
    }
    environment.globals |= {
        **helpers,
        "summary": summary,
        "verdicts": verdicts,
        "most_lines": _LINES,
        "most_rows": _ROWS,
    }
    return environment
