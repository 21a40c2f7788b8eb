import json
from pathlib import Path

import duckdb
import numpy as np
import pytest

from vev_assets.commands.dry_run.survey import dry_run
from vev_assets.commands.status import status
from vev_assets.core.images import ImageRef
from vev_assets.core.items import Item, Kind
from vev_assets.core.requests import Turn
from vev_assets.prompts.prompting import Prompting, Question
from vev_assets.stats.leakage import gain, leakage
from vev_assets.stats.metrics import ACCURACY
from vev_assets.stats.rows import Rows
from vev_assets_tests.support import stand_ins
from vev_assets_tests.support.lab import failures
from vev_assets_tests.support.pictures import COLOURS

ON = "[diagnose]\nevery_checkpoint = true\n"


def stand_in(behaviour, name="base", table="checkpoints", more=""):
    factory = f'factory = "{stand_ins.__name__}:build"\noptions = {{ behaviour = "{behaviour}" }}'
    return f'[{table}.{name}]\nmodel = "models/base"\n{factory}\n{more}\n'


def set_up(lab, *sections, rows=None, benchmark=""):
    lab.real_models = True
    lab.table(rows or lab.rows(30))
    lab.settings("".join([*sections, '[benchmarks.colours]\npath = "colours.jsonl"\n', benchmark]))
    stand_ins.asked.clear()


def figures(row, *names):
    return [row[name] if row[name] is None else round(row[name], 2) for name in names]


@pytest.mark.slow
def test_each_cause_is_named_when_it_is_there_and_not_when_it_is_absent(lab):
    rows = [
        row | {"question": f"It is {row['answer']}. What colour?"} if at % 2 else row
        for at, row in enumerate(lab.rows(30))
    ]
    models = stand_in("looks"), stand_in("ignores the image", "reads"), stand_in("says A", "a")
    set_up(lab, *models, rows=rows)
    without = lab.run()
    set_up(lab, ON, *models, rows=rows)
    report = lab.run()

    looks, reads, says_a = report["diagnoses"]
    names = "accuracy", "blind_accuracy", "gain", "accuracy_needing_image", "circular_accuracy", "consistency"
    assert figures(looks, *names) == [1, 0.67, 0.33, 1, 1, 1]
    assert figures(reads, *names) == [0.67, 0.67, 0, 0, 0.5, 0.5]
    assert figures(says_a, *names) == [0.33, 0.33, 0, 0, 0, 0]
    assert looks["findings"] == looks["warnings"] == []
    assert "The image makes no difference" in reads["findings"][0]
    assert "It answers A in 100% of the rotations, and A is right in 33%" in says_a["findings"][1]
    assert says_a["findings"][1] in lab.page()
    assert says_a["findings"][1] in (lab.home.reports / "report.html").read_text()
    for table in ("results", "differences", "slices", "verdicts", "ranking", "benchmarks", "gate", "warnings"):
        assert report[table] == without[table]
    with duckdb.connect(lab.home.database, read_only=True) as database:
        counts = database.sql("select variant, count(*) from variants where checkpoint = 'a' group by 1").fetchall()
        assert dict(counts) == {"sighted": 30, "blind": 30, "rotated": 90}
        assert database.sql("select (from scores select count(*)), count(*) from diagnoses").fetchall() == [(90, 3)]


@pytest.mark.slow
def test_the_command_asks_only_the_sample_and_a_run_only_the_rest(lab, vev):
    set_up(lab, stand_in("looks"))
    (row,) = json.loads(vev("diagnose", "base", "--items", 6, "--json").stdout)["benchmarks"]
    assert figures(row, "n", "total", "accuracy", "blind_accuracy", "circular_accuracy") == [6, 30, 1, 0.33, 1]
    assert len(stand_ins.asked) == 6 * 3 + 1  # All blind requests are the same one.
    assert [cell["state"] for cell in status(lab.home)["cells"]] == ["missing"]
    report = lab.run()
    assert report["work"]["requests_run"] == 24
    assert report["diagnoses"] == [row]
    assert "6 of 30" in vev("diagnose", "base", "--items", 6).stdout
    assert len(stand_ins.asked) == 19 + 24

    lab.table([row | {"answer": "red"} for row in lab.rows(30)])
    assert lab.run()["diagnoses"] == []


@pytest.mark.slow
def test_the_dry_run_and_the_status_count_the_variants(lab):
    set_up(lab, stand_in("looks"))
    lab.run()
    lab.settings(f"{ON}items = 9\n{lab.home.settings.read_text()}")
    assert [cell["state"] for cell in status(lab.home)["variants"]] == ["missing"]
    survey, work = dry_run(lab.home), lab.run()["work"]
    assert (survey["requests"], survey["exact"]) == (work["requests_run"], True) == (9 * 2 + 1, True)
    assert work["model_loads"] == 1
    assert [cell["state"] for cell in status(lab.home)["variants"]] == ["done"]
    assert dry_run(lab.home)["requests"] == lab.run()["work"]["model_loads"] == 0


@pytest.mark.slow
def test_failed_and_unread_requests_are_no_silent_wrong_answers(lab, vev):
    models = stand_in("refuses"), stand_in("needs an image", "needy")
    set_up(lab, ON, *models, benchmark='answer_by = "generation"')
    report = lab.run()
    refuses, needy = report["diagnoses"]
    assert "30 of 30 answers without the image could not be read" in refuses["warnings"][0]
    assert figures(refuses, "blind_accuracy", "gain", "accuracy_needing_image") == [0, None, None]
    assert figures(needy, "accuracy", "blind_accuracy", "gain", "circular_accuracy") == [1, None, None, 1]
    assert "30 of 30 answers without the image failed" in needy["warnings"][0]
    assert "needy on colours, blind" in failures(report)
    assert "blind" not in json.dumps([report["verdicts"], report["gate"]])
    assert vev("diagnose", "needy").exit_code == 1


@pytest.mark.slow
def test_what_cannot_be_rotated_or_blinded_is_counted(lab):
    rows = lab.rows(6)
    rows[0]["options"] = [*COLOURS, "both A and B"]
    rows[1] = {"id": "1", "question": "It is green. What colour?", "options": COLOURS, "answer": "green"}
    rows[2] = {"id": "2", "question": "Is it blue?", "answer": "yes", "image": rows[2]["image"]}
    lab.table(lab.rows(1, start=50), "examples")
    prompts = 'template = "{question}\\n{options}"\nexamples = "examples.jsonl"'
    set_up(lab, ON, stand_in("looks"), rows=rows, benchmark=prompts)
    (row,) = lab.run()["diagnoses"]
    assert figures(row, "n", "n_rotated", "n_not_rotated") == [6, 4, 1]
    assert "1 item is not rotated (an option refers to others: 1)." in row["warnings"]
    assert "1 sampled item has no image, and so cannot gain." in row["warnings"]
    questions = [request.turns[-1].parts[-1] for _, request in stand_ins.asked if "both A" in request.text]
    assert questions == ["What colour?\nA. red\nB. green\nC. blue\nD. both A and B"] * 2
    assert sum(not request.images for _, request in stand_ins.asked) == 4  # Three items have one text.


@pytest.mark.slow
def test_leakage_is_named_only_where_the_language_model_knows_less(lab):
    rows = [row | {"question": f"It is {row['answer']}. What colour?"} for row in lab.rows(30)]
    models = [stand_in("looks", name, more=f'language_model = "{name}"') for name in ("leaked", "fair")]
    models += [
        stand_in("says A", "leaked", "language_models"),
        stand_in("ignores the image", "fair", "language_models"),
    ]
    set_up(lab, ON, *models, rows=rows)
    leaked, fair = lab.run()["diagnoses"]
    assert figures(leaked, "language_model_accuracy", "leakage") == [0.33, 0.67]
    assert figures(fair, "language_model_accuracy", "leakage") == [1, 0]
    assert ["leaked" in " ".join(row["findings"]) for row in (leaked, fair)] == [True, False]


@pytest.mark.slow
def test_a_refusal_is_no_evidence_of_leakage_or_of_sight(lab):
    rows = [row | {"question": f"It is {row['answer']}. What colour?"} for row in lab.rows(30)]
    models = stand_in("refuses"), stand_in("ignores the image", "reads", more='language_model = "shy"')
    shy = stand_in("refuses", "shy", "language_models")
    set_up(lab, ON, *models, shy, rows=rows, benchmark='answer_by = "generation"')
    report = lab.run()
    reads, control = report["diagnoses"][1], [row for row in report["controls"] if row["control"] == "blind"][-1]
    assert figures(reads, "blind_accuracy", "language_model_accuracy", "leakage") == [1, 0, None]
    assert (control["left"], control["reason"]) == (None, "too few replies without the image can be read")


@pytest.mark.slow
def test_a_model_that_sees_is_not_said_to_ignore_the_image(lab):
    """Text-only rows cannot gain, and rows that a blind guess gets right need not."""
    rows = lab.rows(90)
    texts = [
        {"question": f"It is {row['answer']}. {row['id']}?", "options": COLOURS, "answer": row["answer"]}
        for row in rows
    ]
    lab.table([row for at, row in enumerate(rows) if row["answer"] == COLOURS[0] or at < 3], "skewed")
    tables = '[benchmarks.skewed]\npath = "skewed.jsonl"\n'
    set_up(
        lab,
        ON,
        stand_in("says A"),
        stand_in("looks", "next"),
        tables,
        rows=[*texts, *({**row, "id": f"p{row['id']}"} for row in rows[:3])],
    )
    report = lab.run()
    found = {row["benchmark"]: row["findings"] for row in report["diagnoses"] if row["checkpoint"] == "next"}
    assert found == {
        "colours": [],
        "skewed": ["It scores 94% without the image, so these items hardly test whether it looks."],
    }
    assert not any(row["explained_by"] for row in report["verdicts"])


def test_gain_and_leakage_are_mmstars(reference):
    expected = json.loads((reference / "mmstar/expected.json").read_text())
    published = expected["predictions/llava_next_yi_34b_MMStar.xlsx"]["published"]

    def scoring(percent):
        return Rows(1.0 * (np.arange(1500) < round(15 * percent)), np.full(1500, np.nan), np.arange(1500).astype(str))

    (sighted, blind, text), every = (scoring(published[name]) for name in ("S_v", "S_wv", "S_t")), np.ones(1500, bool)
    assert 100 * gain(ACCURACY, sighted, blind, every, 0).value == pytest.approx(published["MG"], abs=0.1)
    assert 100 * leakage(ACCURACY, blind, text, every, 0).value == pytest.approx(published["ML"], abs=0.1)
    assert leakage(ACCURACY, text, blind, every, 0).value == 0


@pytest.mark.slow
def test_mmbench_keeps_its_own_rotations(lab, reference):
    set_up(lab, ON, stand_in("says A"))
    path = reference / "mmbench/vlmevalkit/MMBench_DEV_EN.tsv"
    lab.settings(f'{ON}{stand_in("says A")}[benchmarks.mmbench]\npath = "{path}"')
    report = lab.run()
    (row,), results = report["diagnoses"], {row["metric"]: row for row in report["results"]}
    assert sum(bool(request.images) for _, request in stand_ins.asked) == row["n"]
    assert (row["n_rotated"], row["circular_accuracy"], row["consistency"]) == (10, 0, 0)
    assert row["unrotated_accuracy"] == results["first_pass_accuracy"]["value"]
    assert row["accuracy"] == results["accuracy"]["value"]


@pytest.mark.slow
def test_real_engines_encode_no_image_again_and_a_language_model_answers_by_logits(lab, random_model, tmp_path):
    from vev_assets_tests.support.random_models import language_model

    language_model(tmp_path / "text")
    models = f"[checkpoints.base]\nmodel = '{random_model('qwen3_vl')}'\nlanguage_model = 'text'\n"
    set_up(lab, ON, models, f"[language_models.text]\nmodel = '{tmp_path / 'text'}'\n", rows=lab.rows(4))
    report = lab.run()
    (row,) = report["diagnoses"]
    assert (failures(report), report["work"]["images_encoded"], report["work"]["model_loads"]) == ("", 4, 2)
    assert None not in figures(row, "blind_accuracy", "circular_accuracy", "leakage")
    assert lab.predictions()["text"].count() == 0


@pytest.mark.slow
def test_recorded_replies_cannot_be_diagnosed(lab, vev):
    lab.table([{"id": str(number), "prediction": "A"} for number in range(30)], "replies")
    set_up(lab, ON, '[checkpoints.base]\nreplies = { colours = "replies.jsonl" }\n')
    report, refused = lab.run(), vev("diagnose", "base")
    assert (report["diagnoses"], report["failures"], refused.exit_code) == ([], [], 1)
    assert "it has only recorded replies" in refused.stderr


def test_a_blind_conversation_has_no_image_and_no_placeholder():
    image = ImageRef("digest", Path("a.png"))
    item = Item("1", Kind.OPEN, "", "", "", parts=("<image>\nIs", 0, "like ", 0, "?"))
    example = Turn("user", (image, "What?")), Turn("assistant", ("An <image> tag.",))
    turns = Prompting(example_turns=example, is_blind=True).conversation(Question(item, [image]))
    assert [turn.parts for turn in turns] == [("What?",), ("An <image> tag.",), ("Is like ?",)]
