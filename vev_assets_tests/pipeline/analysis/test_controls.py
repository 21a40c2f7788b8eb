"""Each cause of a difference is named when it is there, and not when it is absent."""

import json
import shutil

import duckdb
import pytest

from vev_assets.report.gate import gate_on
from vev_assets.report.sections.summary import about_the_newest
from vev_assets_tests.support.corpora import loose
from vev_assets_tests.support.lab import failures, verdict
from vev_assets_tests.support.pictures import png
from vev_assets_tests.support.priors import set_up

pytestmark = pytest.mark.slow

MOSTLY_A, MOSTLY_YES, EVEN = (0.7, 0.1, 0.1, 0.1), (0.86, 0.14), (0.25,) * 4
WRITTEN = '[run]\nanswer_by = "generation"'


def judged(report, name):
    (pair,) = [pair for pair in report.comparisons if (pair.checkpoint, pair.against) == (name, "base")]
    return pair.overall, gate_on([pair]).outcome()


def causes(report):
    rows = [row for row in report["controls"] if (row["benchmark"], row["against"]) == ("overall", "base")]
    return {row["control"]: row["explains"] for row in rows if row["left"] is not None}


@pytest.mark.parametrize(("shares", "more"), [(MOSTLY_A, ""), (MOSTLY_YES, ""), (MOSTLY_A, WRITTEN)])
def test_a_liking_for_the_commonest_answer_is_no_gain_but_skill_is(lab, shares, more):
    models = {"base": {"skill": 0.8}, "equal": {"skill": 0.8, "seed": 1}, "good": {"skill": 3}}
    set_up(lab, shares, models | {"leans": {"skill": 0.8, "likes": 1.3}}, items=100, more=more)
    report = lab.report()
    overall, (code, _) = judged(report, "leans")
    assert (overall.verdict, overall.explained_by, code) == (None, ["prior"], 1)
    for name, word in (("equal", "unclear"), ("good", "better")):
        overall, outcome = judged(report, name)
        assert (overall.verdict, overall.explained_by, overall.notes, outcome) == (word, [], [], (0, []))
    assert report.standings.ranking.best == "good"
    assert not any("prior" in text or "collapsed" in text for text in report.standings.ranking.warnings)


def test_a_gain_that_may_be_the_prior_says_so(lab):
    set_up(lab, (0.9, 0.1), {"base": {}, "next": {"likes": 1.5}}, items=60)
    report = lab.report()
    overall, (code, _) = judged(report, "next")
    assert (overall.verdict, overall.explained_by, overall.may_be_prior, code) == ("better", [], True, 0)
    assert gate_on(report.comparisons).outcome("unclear")[0] == 3
    assert "though that may be the answer prior" in about_the_newest(report)
    for texts in (overall.notes, report.standings.ranking.warnings):
        assert sum("the answer prior may explain the gain" in text for text in texts) == 1


def test_the_doubt_goes_wherever_the_verdict_goes(lab, vev):
    set_up(lab, MOSTLY_A, {"base": {"skill": 0.8}, "next": {"skill": 0.8, "likes": 20}}, items=100)
    report, why = lab.run(), "the answer prior explains the gain"
    assert why in verdict(report, "next")["reason"]
    assert (report["choice"]["best"], why in report["choice"]["reason"]) == (None, True)
    assert causes(report) == {"format": None, "prior": "all"}
    base, biased = report["answers"]
    assert (biased["labels"], biased["chosen"], biased["gold"]) == ([*"ABCD"], [1, 0, 0, 0], [*MOSTLY_A])
    assert (biased["commonest_accuracy"], biased["collapsed_onto"], base["collapsed_onto"]) == (0.7, "A", None)
    assert biased["debiased_accuracy"] == pytest.approx(base["debiased_accuracy"])
    for text in (lab.page(), (lab.home.reports / "report.html").read_text()):
        assert all(words in text for words in (why, "collapsed onto one answer", "A 70, B 10", "vev diagnose next"))
    with duckdb.connect(lab.home.database, read_only=True) as database:
        assert database.sql("select collapsed_onto from answers where checkpoint = 'next'").fetchall() == [("A",)]
        assert database.sql("select distinct control from controls where explains = 'all'").fetchall() == [("prior",)]

    result = vev("compare", "base", "next", "--json", "--fail-on", "worse")
    compared = json.loads(result.stdout)
    assert (result.exit_code, compared["verdict"], len(compared["answers"])) == (1, None, 2)
    assert "It answers A to 100% of the multiple-choice questions" in compared["warnings"][0]
    assert compared["probability_low"] > 0
    assert json.loads(vev("diagnose", "next", "--items", 40, "--json").stdout)["answers"][0]["collapsed_onto"] == "A"
    assert vev("export", "next", lab.root / "out", "--format", "markdown").exit_code == 0
    assert all(words in (lab.root / "out/tables.md").read_text() for words in ("collapsed", why))


@pytest.mark.parametrize(("likes", "named"), [(20, "has collapsed onto one answer"), (3, "prior explains the loss")])
def test_a_loss_stays_worse_with_its_cause(lab, likes, named):
    set_up(lab, EVEN, {"base": {"skill": 2.5}, "next": {"skill": 2.5, "likes": likes}}, items=100)
    overall, (code, reasons) = judged(lab.report(), "next")
    assert (overall.verdict, overall.explained_by, code, named in " ".join(reasons)) == ("worse", ["prior"], 3, True)


def test_to_lose_a_prior_is_a_gain_that_stands(lab):
    set_up(lab, EVEN, {"base": {"skill": 2.5, "likes": 3}, "next": {"skill": 2.5}}, items=100)
    overall, outcome = judged(lab.report(), "next")
    assert (overall.verdict, overall.explained_by, outcome) == ("better", ["prior"], (0, []))


@pytest.mark.parametrize(
    ("shares", "base", "next_", "code", "words"),
    [
        ((1, 0, 0, 0), {}, {"likes": 20}, 1, "cannot be told from a real gain"),
        ((0, 1), {"skill": 0}, {"skill": 2}, 0, ""),
        (MOSTLY_A, {"skill": 1.7}, {"skill": 0, "likes": 20}, 1, "hides a loss"),
        (MOSTLY_A, {"likes": 20}, {"likes": 20, "seed": 1}, 0, ""),
    ],
)
def test_a_gate_passes_a_single_answer_only_if_nothing_changed(lab, shares, base, next_, code, words):
    set_up(lab, shares, {"base": base, "next": next_}, items=100)
    outcome, reasons = judged(lab.report(), "next")[1]
    assert (outcome, words in " ".join(reasons)) == (code, True)


def test_a_gain_on_a_table_that_lists_the_right_option_first_stands_with_its_doubt(lab):
    set_up(lab, (1, 0, 0, 0), {"base": {"skill": 0}, "next": {"skill": 2}}, items=60)
    overall, (code, _) = judged(lab.report(), "next")
    assert (overall.verdict, overall.may_be_prior, code) == ("better", True, 0)


@pytest.mark.parametrize(
    ("base", "next_", "cause"),
    [
        ({"skill": 3, "rambles": 0.4}, {"skill": 3}, "format"),
        ({}, {"recall": 2}, "blind"),
        ({}, {"memorised": 50}, "flagged"),
        ({}, {"skill": 3}, None),
    ],
)
def test_only_the_true_cause_is_named(lab, base, next_, cause):
    loose(lab.root / "mix", {f"{number}.png": png(number) for number in range(50)})
    more = f'{WRITTEN}\n[diagnose]\nevery_checkpoint = true\n[corpora.mix]\npath = "mix"\nhash_only = true'
    set_up(lab, EVEN, {"base": base, "next": next_ | {"trained_on": ["mix"]}}, items=120, more=more)
    report = lab.run()
    assert not failures(report)
    assert causes(report) == {
        name: "all" if name == cause else None for name in ("format", "prior", "blind", "flagged")
    }
    for warnings in (verdict(report, "next")["warnings"], report["choice"]["warnings"]):
        assert any("there without the image too" in text for text in warnings) == (cause == "blind")


def test_a_rise_of_the_prior_is_no_trend_and_no_better_recipe(lab, vev):
    models = {f"checkpoint-{step}": {"skill": 0.8, "likes": 0.4 * step} for step in range(5)}
    set_up(lab, MOSTLY_A, models, items=100)
    (trend,) = lab.report().standings.trends
    assert (trend.overall.verdict, "the answer prior explains the gain" in trend.overall.reason) == ("unclear", True)

    shutil.rmtree(lab.root / "history")
    seeds = {
        f"{name}{seed}": {"seed": seed, "likes": likes} for name, likes in (("a", 0), ("b", 1.5)) for seed in (1, 2)
    }
    set_up(lab, MOSTLY_A, seeds, items=100)
    lab.run()
    result = vev("compare", "a1,a2", "b1,b2", "--fail-on", "worse")
    assert (result.exit_code, "the answer prior explains the gain" in " ".join(result.output.split())) == (1, True)


def test_real_replies_keep_their_accuracy_and_their_verdict(lab, reference):
    """MMMU's answer key does not say how many options an item has."""
    sheets = [reference / f"mmstar/predictions/{name}_MMStar.xlsx" for name in ("vila_13b", "llava_next_yi_34b")]
    mmmu = reference / "mmmu/predictions/llava1.5_13b.jsonl.gz"
    lab.settings(
        f"[benchmarks.mmstar]\npath = '{sheets[0]}'\n"
        f"[benchmarks.mmmu]\npath = '{reference}/mmmu/answer_dict_val.json'\n"
        f"[checkpoints.base]\nreplies = {{mmstar = '{sheets[0]}', mmmu = '{mmmu}'}}\n"
        f"[checkpoints.next]\nreplies = {{mmstar = '{sheets[1]}'}}\n"
    )
    report = lab.report()
    overall, _ = judged(report, "next")
    assert (overall.verdict, overall.explained_by, len(report.answers)) == ("better", [], 3)
    assert all(abs(row.debiased_accuracy - row.accuracy) < 0.02 for row in report.answers)


def test_saying_yes_more_often_is_no_gain_in_f1(lab):
    golds = {number: ("no", "yes")[number % 2] for number in range(1, 101)}
    rows = [{"question_id": n, "image": f"{n}.jpg", "text": "Is there a cat?", "label": golds[n]} for n in golds]
    (labels := lab.root / "pope").mkdir()
    (labels / "coco_pope_popular.json").write_text("\n".join(map(json.dumps, rows)))
    for name, guess in (("base", "no"), ("next", "yes")):  # Both know the first 30 answers.
        lab.table([{"id": f"popular:{n}", "prediction": golds[n] if n <= 30 else guess} for n in golds], name)
    sections = (f"[checkpoints.{name}]\nreplies = {{pope = '{name}.jsonl'}}\n" for name in ("base", "next"))
    lab.settings(f"[benchmarks.pope]\npath = '{labels}'\n{''.join(sections)}")
    overall, (code, _) = judged(lab.report(), "next")
    assert (overall.verdict, overall.explained_by, code) == (None, ["prior"], 1)
