import base64
import json
import shutil

import polars as pl
import pytest

from vev_assets import api
from vev_assets.commands.export.stored_report import select
from vev_assets.core.errors import VevError
from vev_assets.models import room
from vev_assets.trackers.base import point_of
from vev_assets_tests.support.lab import SETTINGS, figure, verdict
from vev_assets_tests.support.pictures import COLOURS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stubbed")]

N = 120
PAIR = SETTINGS + '[checkpoints.new]\nmodel = "models/new"\n'
WATCHED = SETTINGS + '[watch]\nfolders = ["run"]\nsettle_seconds = 0\nquick = true\n'
HALF = list(range(0, N, 2))


@pytest.fixture(autouse=True)
def _many_items(lab):
    lab.table(lab.rows(N))


def compare(vev, *options):
    result = vev("compare", "base", "new", "--json", *options)
    return json.loads(result.stdout), result.exit_code


def test_a_plain_difference_stops_early_with_one_load_each_and_a_full_run_asks_only_the_rest(lab, vev):
    lab.settings(PAIR)
    lab.checkpoint("base", misses=HALF)
    lab.checkpoint("new")
    found, code = compare(vev, "--quick", "--fail-on", "unclear")
    assert (code, found["verdict"], found["stopped"], found["total"]) == (0, "better", "decided", N)
    assert found["n"] <= 40 and found["low"] < 0.5 < found["high"]
    assert f"stopped early, on {found['n']} of {N} items" in found["warnings"]
    assert (lab.loads, len(lab.asked)) == (["base", "new"], 2 * found["n"])
    assert len(api.items("new")) == found["n"]
    assert {cell["state"] for cell in json.loads(vev("status", "--json").stdout)["cells"]} == {"stopped"}
    assert compare(vev, "--quick")[0] == found and len(lab.loads) == 2

    full, _ = compare(vev)
    assert (full["n"], full["difference"], full["stopped"], len(lab.asked)) == (N, 0.5, None, 2 * N)
    shutil.rmtree(lab.home.cache("tables"))
    assert compare(vev, "--quick")[0] == full and len(lab.asked) == 2 * N


def test_with_no_room_for_two_models_the_first_finishes_before_the_second_loads(lab, vev, monkeypatch):
    monkeypatch.setattr(room, "_HEADROOM", 10**9)
    lab.settings(PAIR)
    lab.checkpoint("new", misses=HALF)
    found, code = compare(vev, "--quick", "--fail-on", "worse")
    assert (code, lab.loads, len(lab.asked)) == (3, ["base", "new"], N + found["n"])
    assert len(api.items("base")) == N > 4 * found["n"]


def test_equal_models_stop_within_a_margin_or_once_the_rest_would_show_nothing(lab, vev):
    lab.settings(PAIR)
    lab.checkpoint("new")
    close, _ = compare(vev, "--quick", "--margin", "20")
    assert (close["verdict"], close["stopped"], close["margin"]) == ("unclear", "within_margin", 0.2)
    assert close["low"] > -0.2 and "within the margin of 20 points" in close["warnings"]
    plain, _ = compare(vev, "--quick")
    assert (plain["verdict"], plain["stopped"], plain["margin"]) == ("unclear", "futile", None)
    assert close["n"] < plain["n"] < N
    assert "is for a quick comparison" in vev("compare", "base", "new", "--margin", "2").stderr


def test_a_benchmark_that_fell_trips_the_gate_though_the_mean_is_known_to_be_better_long_before(lab, vev):
    lab.table(lab.rows(N, start=N), "others")
    lab.settings(PAIR + '[benchmarks.others]\npath = "others.jsonl"\n')
    lab.checkpoint("base", misses=list(range(N)))
    lab.checkpoint("new", misses=list(range(N, 2 * N, 6)))
    found, code = compare(vev, "--quick", "--fail-on", "worse")
    assert (code, found["verdict"]) == (3, "better")
    assert [row["verdict"] for row in found["benchmarks"]] == ["better", "worse"]
    assert 40 < found["n"] < 2 * N


def test_watched_checkpoints_are_marked_and_rank_only_on_the_same_items(lab, vev):
    lab.settings(WATCHED)
    lab.checkpoint("base", misses=HALF)
    for step, misses in ((1, range(0, N, 20)), (2, range(0, N, 50)), (3, range(N))):
        lab.checkpoint(f"checkpoint-{step}", "run", misses=list(misses))
    assert vev("run", "--fail-on", "worse").exit_code == 3
    report = lab.read("report.json")
    _, second, broken = sorted(set(report["newest"]) - {"base"})
    assert sorted(lab.loads) == ["base", "checkpoint-1", "checkpoint-2", "checkpoint-3"]
    assert report["work"]["requests_run"] == len(lab.asked) == len(lab.read("predictions.jsonl")) < 3.3 * N
    assert report["work"]["requests_cached"] == 0
    assert verdict(report, broken, second)["verdict"] == verdict(report, broken)["verdict"] == "worse"
    row = figure(report, checkpoint=broken)
    assert (row["items"], row["total"], row["unscored"]) == (row["n"], N, 0)
    assert row["note"] == f"stopped early, on {row['n']} of {N} items"
    ranked = [row for row in report["ranking"] if row["benchmark"] == "overall"]
    assert (report["choice"]["best"], report["choice"]["beaten"]) == (second, [broken])
    assert len({row["n"] for row in ranked}) == 1 and ranked[0]["n"] > row["n"]
    assert f"That is on {row['n']} of {N} items, since {broken} stopped early." in lab.page()

    excerpt = select(lab.home, print, [broken], [], "all")
    assert "colours/quick/accuracy" in point_of(excerpt, broken, 3, str).values

    assert json.loads(vev("run", "--dry-run", "--json").stdout)["requests"] == 0
    unasked = min({str(n) for n in range(N)} - set(api.items(broken)["id"]))
    assert f"{broken}: not asked, since a quick run" in vev("show", "colours", unasked).stdout
    again = lab.run()
    assert (lab.asked, again["verdicts"]) == ([], report["verdicts"])
    assert json.loads(vev("rank", "--json").stdout)["ranking"][0]["n"] == N
    assert report["work"]["requests_run"] + len(lab.asked) == 4 * N


def test_a_deleted_checkpoint_keeps_its_sample_and_no_gate_passes_on_too_little_of_it(lab, vev):
    lab.settings(WATCHED)
    lab.checkpoint("base", misses=list(range(N)))
    folder = lab.checkpoint("checkpoint-1", "run")
    before = lab.run()
    (first,) = set(before["newest"]) - {"base"}
    shutil.rmtree(folder)
    shutil.rmtree(lab.home.cache("tables"))
    lab.checkpoint("checkpoint-2", "run", misses=list(range(0, N, 25)))
    result = vev("run", "--fail-on", "worse")
    after = lab.read("report.json")
    assert figure(after, checkpoint=first) == figure(before, checkpoint=first)
    assert verdict(after, first)["verdict"] == "better"
    assert result.exit_code == 1 and "was known, and cannot be run again" in " ".join(result.stderr.split())
    assert f"- {first} stopped before the verdict" in lab.page() and "asks the rest" not in lab.page()
    left = N - figure(before, checkpoint=first)["n"]
    assert f"{left} of {N} items were not asked" in vev("show", "--broken", first, "checkpoint-2").stdout

    lab.settings("[run]\nseed = 1\n" + WATCHED)
    assert "stopped early on the sample of `seed = 0`" in verdict(lab.run(), first)["reason"]
    lab.settings(WATCHED)
    assert figure(lab.run(), checkpoint=first) == figure(before, checkpoint=first)

    ranked = json.loads(vev("rank", "--json").stdout)
    assert (ranked["best"], ranked["ranking"][0]["n"], list(ranked["unranked"])) == ("checkpoint-2", N, [first])


@pytest.mark.parametrize(("failing", "found_verdict", "sent"), [(1, "unclear", 1), (N, None, 20)])
def test_a_failed_request_is_sent_once_and_too_many_end_the_run(lab, vev, failing, found_verdict, sent):
    lab.settings(PAIR + "[run]\nbatch_size = 1\n")
    lab.checkpoint("new")
    lab.evaluate("base")
    failed = []

    def fail(requests):
        (request,) = requests
        is_item = request.images[0].path.stem.isdigit()
        if is_item and (request.key in failed or len(failed) < failing):
            failed.append(request.key)
            raise VevError("it broke")

    lab.before_batch = fail
    found, code = compare(vev, "--quick")
    assert (code, found["verdict"]) == (1, found_verdict)
    assert "on 0 items" not in " ".join(found["warnings"])
    assert len(failed) == len(set(failed)) == sent


def test_a_run_goes_on_until_its_sample_has_every_subtask_that_the_headline_sums(lab, vev):
    rows = [
        {"index": 2 * n + k, "image_path": row["image"], "category": "scene" if n > 1 else "OCR", "answer": answer}
        | {"image": base64.b64encode((lab.root / row["image"]).read_bytes()).decode(), "question": f"Is it {colour}?"}
        for n, row in enumerate(lab.rows(60))
        for k, (colour, answer) in enumerate([(row["answer"], "Yes"), (COLOURS[n % 3 - 1], "No")])
    ]
    pl.DataFrame(rows).write_csv(lab.root / "MME.tsv", separator="\t")
    lab.settings(PAIR.replace("colours]", "mme]").replace("colours.jsonl", "MME.tsv"))
    lab.checkpoint("base", always=COLOURS[0])
    lab.checkpoint("new")
    found, _ = compare(vev, "--quick")
    assert (found["verdict"], found["stopped"]) == ("better", "decided")
    assert set(api.items("new")["category"]) == {"scene", "OCR"}


def test_a_liking_for_the_commonest_answer_is_not_called_better_on_a_sample_too_small_to_show_it(lab, vev):
    rows = lab.rows(N)
    lab.table([row for row in rows if row["answer"] == COLOURS[0] or int(row["id"]) % 16 == 1])
    lab.settings(PAIR)
    lab.checkpoint("base", always=COLOURS[1])
    lab.checkpoint("new", always=COLOURS[0])
    found, code = compare(vev, "--quick")
    assert (code, found["verdict"], found["explained_by"]) == (1, None, ["prior"])
