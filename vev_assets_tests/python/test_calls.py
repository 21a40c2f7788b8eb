"""`api.run` and `api.compare`."""

import asyncio
import os
import signal

import pytest

from vev_assets import api
from vev_assets_tests.support.docs import examples
from vev_assets_tests.support.lab import SETTINGS, Stub
from vev_assets_tests.support.training import train

pytestmark = pytest.mark.usefixtures("stubbed")
TWO = SETTINGS + '[checkpoints.new]\nmodel = "models/new"\n'


@pytest.mark.slow
def test_they_work_in_a_running_event_loop_and_any_home(lab, monkeypatch):
    lab.table(lab.rows(30))
    lab.checkpoint("new", always="red")
    lab.settings(TWO)
    monkeypatch.setenv("VEV_HOME", elsewhere := str(lab.root / "elsewhere"))

    async def cell():
        compared = api.compare("base", "new", home=lab.root)
        assert api.items("new", home=lab.root)["value"].sum() == 10
        return compared, api.run(home=lab.root)

    compared, ran = asyncio.run(cell())
    assert (compared.verdict, compared.n, compared.passed) == ("worse", 30, False)
    assert compared.difference == pytest.approx(-2 / 3)
    assert compared.benchmarks["benchmark"].to_list() == ["colours"]
    worse, collapsed = ran.reasons
    assert (ran.passed, worse, ran.work.requests_run) == (False, "new is worse than base on colours.", 0)
    assert "collapsed onto one answer" in collapsed
    assert ran.results.equals(api.results(subset=None, home=lab.root))
    assert ran.verdicts.equals(api.verdicts(home=lab.root))
    assert os.environ["VEV_HOME"] == elsewhere
    assert not (lab.root / "elsewhere").exists()


@pytest.mark.slow
def test_what_the_command_compared_is_readable_with_its_flags(lab, vev):
    train(lab)
    lab.checkpoint("checkpoint-1500", "run", misses=[4])
    vev("compare", "checkpoint-1000", "checkpoint-1500")
    items = api.items("checkpoint-1500")
    assert items["value"].to_list() == [1, 1, 1, 1, 0, 1]
    assert items["flagged"].to_list() == api.items("checkpoint-500")["flagged"].to_list() == [True, *[False] * 5]
    exec(examples("python.md", "python")[0], names := {})
    assert names["comparison"].difference == pytest.approx(0.2)


@pytest.mark.slow
@pytest.mark.parametrize("call", [api.run, lambda: api.compare("base", "new")])
def test_an_interrupt_is_no_error_that_a_script_would_catch(call, lab, monkeypatch):
    lab.checkpoint("new")
    lab.settings(TWO)
    monkeypatch.setattr(Stub, "predict", lambda *_: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        call()


@pytest.mark.slow
def test_failures_are_raised(lab):
    lab.checkpoint("new", broken=True)
    lab.settings(TWO)
    with pytest.raises(api.IncompleteError, match="it does not load") as raised:
        api.run()
    assert set(raised.value.result.results["checkpoint"]) == {"base"}
    with pytest.raises(api.IncompleteError, match="it does not load"):
        api.compare("base", "new")
    with pytest.raises(api.VevError, match="Did you mean 'new'"):
        api.compare("base", "nwe")
    lab.settings("[run]\nlimt = 3\n")
    with pytest.raises(api.VevError, match="Did you mean 'limit'"):
        api.run()
