import json

import dagster as dg
import pytest

from vev_assets.config.lock import run_lock
from vev_assets.definitions import defs
from vev_assets.defs.instance import open_instance
from vev_assets.defs.partitions import partitions_of, sync_partitions
from vev_assets.defs.sensors import checkpoint_sensor
from vev_assets_tests.support.lab import SETTINGS

TWO = (
    '[run]\nbaseline = "base"\n[checkpoints.alpha]\nmodel = "models/alpha"\n[corpora.mix]\npath = "images"\n' + SETTINGS
)
CELL = dg.MultiPartitionKey({"benchmark": "colours", "checkpoint": "base"})


@pytest.fixture
def instance():
    with dg.instance_for_test() as made:
        yield made


@pytest.fixture
def materialize(lab, instance, stubbed):
    lab.checkpoint("alpha")
    lab.settings(TWO)

    def run(asset, **options):
        lab.loads.clear()
        return dg.materialize(
            defs.assets, selection=[asset], instance=instance, resources=defs.resources, raise_on_error=False, **options
        )

    return run


def materialized(result):
    return sorted(
        (event.asset_key.to_user_string(), event.partition) for event in result.get_asset_materialization_events()
    )


def test_the_instance_reads_its_settings_whatever_its_folder_is_called(lab):
    with open_instance(lab.home) as made:
        assert (made.telemetry_enabled, made.is_persistent) == (False, True)


def test_the_lineage():
    graph = defs.resolve_asset_graph()
    assert {node.key.path[0]: sorted(key.path[0] for key in node.parent_keys) for node in graph.asset_nodes} == {
        "raw_benchmarks": [],
        "items": ["raw_benchmarks"],
        "training_index": [],
        "contamination_flags": ["items", "training_index"],
        "predictions": ["items"],
        "scores": ["predictions"],
        "router_statistics": ["items"],
        "variants": ["items"],
        "report": ["contamination_flags", "router_statistics", "scores", "variants"],
    }
    assert all(node.description for node in graph.asset_nodes)


@pytest.mark.slow
def test_report_brings_up_to_date_what_is_stale_and_no_more(lab, materialize):
    first = materialize("report")
    assert lab.loads == ["base", "alpha"]
    assert len(materialized(first)) == 11
    assert [(check.passed, check.partition) for check in first.get_asset_check_evaluations()] == [
        *[(True, "colours")] * 5,
        (True, None),
    ]
    assert materialized(materialize("report")) == [("report", None)]

    lab.table(lab.rows(2, start=10), "more")
    lab.settings(TWO + '[benchmarks.more]\npath = "more.jsonl"')
    changed = materialized(materialize("report"))
    assert {partition for asset, partition in changed if asset in ("items", "predictions", "scores")} == {
        "more",
        "more|alpha",
        "more|base",
    }
    assert lab.loads == ["base", "alpha"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asset", "partition", "fact"),
    [
        ("raw_benchmarks", "colours", "path"),
        ("items", "colours", "drops"),
        ("training_index", "mix", "unreadable"),
        ("contamination_flags", "colours", "flagged"),
        ("predictions", CELL, "cues"),
        ("scores", CELL, "accuracy"),
        ("router_statistics", CELL, "router"),
    ],
)
def test_each_asset_can_be_materialized_alone(lab, instance, materialize, asset, partition, fact):
    sync_partitions(instance, lab.context().plan)
    *_, event = materialize(asset, partition_key=partition).get_asset_materialization_events()
    metadata = event.materialization.metadata
    assert metadata["dagster/row_count"].value == {"training_index": 1, "router_statistics": 0}.get(asset, 6)
    assert {"dagster/column_schema", "preview", fact} <= set(metadata)
    assert lab.home.database.exists()
    assert (asset, partition) not in materialized(materialize("report"))


def test_a_range_of_cells_loads_each_model_once(lab, instance, materialize):
    lab.table(lab.rows(2, start=10), "more")
    lab.settings(TWO + '[benchmarks.more]\npath = "more.jsonl"')
    sync_partitions(instance, lab.context().plan)
    ends = {"dagster/asset_partition_range_start": "colours|base", "dagster/asset_partition_range_end": "more|alpha"}
    events = materialize("predictions", tags=ends).get_asset_materialization_events()
    assert sorted(event.materialization.metadata["rows"].value for event in events[-4:]) == [2, 2, 6, 6]
    assert lab.loads == ["base", "alpha"]


@pytest.mark.slow
def test_checks_fail_on_bad_data_and_so_does_the_run(lab, instance, materialize):
    rows = lab.rows(6)
    rows[1]["id"], rows[2]["answer"] = "0", "pink"
    lab.table(rows)
    by_report, alone = materialize("report"), materialize("items", partition_key="colours")
    for result in (by_report, alone):
        failed = {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}
        assert failed - {"not_worse"} == {"unique_ids", "answer_among_options"}
    assert not by_report.success
    assert lab.read("report.json")["results"]


@pytest.mark.slow
def test_the_reports_check_gives_the_verdict(lab, materialize):
    lab.table(lab.rows(30))
    for quirks, passed, said in (({}, True, "not clearly different from"), ({"always": "red"}, False, "worse than")):
        lab.checkpoint("alpha", **quirks)
        lab.settings(SETTINGS + '[checkpoints.alpha]\nmodel = "models/alpha"')
        result = materialize("report")
        (check,) = [check for check in result.get_asset_check_evaluations() if check.check_name == "not_worse"]
        assert (result.success, check.passed) == (True, passed)
        assert check.description.startswith(f"alpha is {said} base")
        (shown,) = [one.metadata for one in result.asset_materializations_for_node("report") if not one.partition]
        assert shown["verdict"].value.startswith("alpha is ") and "| colours" in shown["summary"].value
        assert shown["colours: accuracy"] == dg.MetadataValue.float(100.0 if passed else 33.333)


def test_the_sensor_starts_no_second_run_for_the_same_news_or_beside_another(lab, instance):
    lab.settings(SETTINGS + '[watch]\nfolders = ["run"]\nsettle_seconds = 0')
    lab.checkpoint("checkpoint-1", "run")
    context = dg.build_sensor_context(instance=instance)
    with run_lock(lab.home, print):
        assert checkpoint_sensor(context).skip_message == "A run is at work."
    assert isinstance(checkpoint_sensor(context), dg.RunRequest)
    assert checkpoint_sensor(context).skip_message == "The last run failed on checkpoint-1."
    lab.checkpoint("checkpoint-2", "run")
    assert isinstance(checkpoint_sensor(context), dg.RunRequest)


def test_the_sensor_keeps_the_partitions_in_step(lab, instance):
    def tick():
        return checkpoint_sensor(dg.build_sensor_context(instance=instance)).skip_message

    lab.settings(TWO)
    tick()
    assert instance.get_dynamic_partitions("checkpoint") == ["base", "alpha"]
    lab.settings(SETTINGS)
    tick()
    assert instance.get_dynamic_partitions("checkpoint") == ["base"]
    lab.settings("[runn]")
    assert "Did you mean 'run'" in tick()


def shown(instance, asset, partition=CELL):
    """The state that the UI gives a partition."""
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        statuses = instance.get_status_by_partition(dg.AssetKey(asset), [partition], partitions_of(asset)) or {}
    return status.value.lower() if (status := statuses.get(partition)) else "missing"


def states(vev):
    return {cell["checkpoint"]: cell["state"] for cell in json.loads(vev("status", "--json").stdout)["cells"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asset", "built", "state", "value"),
    [
        ("items", [], "missing", []),
        ("router_statistics", ["router_statistics"], "missing", []),
        ("predictions", ["predictions"], "predicted", [None]),
        ("scores", ["predictions", "scores"], "done", [1]),
    ],
)
def test_the_ui_status_and_show_agree_on_one_partition(lab, instance, materialize, vev, asset, built, state, value):
    sync_partitions(instance, lab.context().plan)
    assert materialize(asset, partition_key="colours" if asset == "items" else CELL).success
    assert [
        name for name in ("predictions", "scores", "router_statistics") if shown(instance, name) != "missing"
    ] == built
    assert {shown(instance, name, "colours") for name in ("raw_benchmarks", "items")} == {"materialized"}
    assert states(vev) == {"base": state, "alpha": "missing"}
    answers = json.loads(vev("show", "colours", "0", "--json").stdout)["answers"]
    assert [(answer["value"], answer["probabilities"]["A"]) for answer in answers] == [
        (v, pytest.approx(0.75)) for v in value
    ]


@pytest.mark.slow
def test_a_checkpoint_that_fails_is_shown_as_failed_until_it_is_mended(lab, instance, materialize, vev):
    materialize("report")
    lab.checkpoint("base", broken=True)
    assert not materialize("report").success
    assert (shown(instance, "predictions"), shown(instance, "scores"), states(vev)["base"]) == ("failed",) * 3
    lab.checkpoint("base")
    assert materialize("report").success
    assert (shown(instance, "predictions"), shown(instance, "scores"), states(vev)["base"]) == (
        *["materialized"] * 2,
        "done",
    )


@pytest.mark.slow
def test_one_failure_in_a_range_leaves_the_others_materialized(lab, instance, materialize):
    lab.checkpoint("alpha", broken=True)
    sync_partitions(instance, lab.context().plan)
    ends = {"dagster/asset_partition_range_start": "colours|base", "dagster/asset_partition_range_end": "colours|alpha"}
    assert not materialize("scores", tags=ends).success
    for asset in ("predictions", "scores"):
        assert [shown(instance, asset, key) for key in ends.values()] == ["materialized", "failed"]


@pytest.mark.slow
def test_what_vev_compare_builds_or_fails_to_build_is_in_the_lineage(lab, stubbed, vev):
    lab.checkpoint("alpha", broken=True)
    lab.settings(TWO)
    assert vev("compare", "base", "alpha").exit_code == 1
    with open_instance(lab.home) as instance:
        assert [shown(instance, "scores", key) for key in (CELL, "colours|alpha")] == ["materialized", "failed"]


@pytest.mark.slow
def test_an_incomplete_report_shows_its_own_verdict(lab, instance, materialize):
    lab.table(rows := lab.rows(30))
    materialize("report")
    lab.table([*rows, {"id": "bad"}])
    lab.checkpoint("alpha", always="red")
    assert not materialize("report").success
    metadata = instance.get_latest_materialization_event(dg.AssetKey("report")).asset_materialization.metadata
    assert metadata["verdict"].value.startswith("Incomplete, with 1 failure. alpha is worse than base")


@pytest.mark.slow
def test_one_partition_does_not_make_the_sensor_start_a_run(lab, instance, materialize):
    lab.checkpoint("checkpoint-1", "run")
    lab.settings(SETTINGS + '[watch]\nfolders = ["run"]\nsettle_seconds = 0')
    materialize("report")
    lab.checkpoint("base", always="red")
    assert materialize("scores", partition_key=CELL).success
    assert checkpoint_sensor(dg.build_sensor_context(instance=instance)).skip_message == "Nothing is new."


def test_the_sensor_names_its_checkpoint_and_says_once_what_stops_it(lab, instance, capsys):
    lab.settings("[runn]")
    context = dg.build_sensor_context(instance=instance)
    for _ in range(2):
        checkpoint_sensor(context)
    assert capsys.readouterr().err.count("Did you mean 'run'") == 1
    lab.settings(SETTINGS + '[watch]\nfolders = ["run"]\nsettle_seconds = 0')
    for step in (1, 2):
        lab.checkpoint(f"checkpoint-{step}", "run")
    assert checkpoint_sensor(context).tags["checkpoints"] == "checkpoint-2"
    assert "Watching for checkpoints again." in capsys.readouterr().err


def test_a_checkpoint_is_running_while_the_sensor_evaluates_it(lab, vev):
    seen = []
    lab.before_load = lambda spec: seen.append(states(vev)["base"])
    lab.run(from_sensor=True)
    assert (seen, states(vev)["base"]) == (["running"], "done")
