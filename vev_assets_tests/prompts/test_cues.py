import pytest

from vev_assets.prompts.cues import choose_cue


@pytest.mark.parametrize(
    ("shares", "baseline", "expected"),
    [
        ({"": 0.002, "Answer:": 1.0}, None, "Answer:"),
        ({"": 0.9, "Answer:": 1.0}, None, ""),
        ({"": 1.0, "Answer:": 0.9}, "Answer:", "Answer:"),
        ({"": 0.9, "Answer:": 0.1, "The answer is": 1.0}, "Answer:", ""),
        ({"": 0.9, "My own:": 0.9}, "My own:", "My own:"),
        ({"": 0.1, "The answer is": 0.4}, None, "The answer is"),
    ],
)
def test_the_baselines_cue_then_none_then_the_first_that_works_then_the_best(shares, baseline, expected):
    cue = choose_cue(lambda text: shares.get(text, 0.0), baseline)
    assert (cue.text, cue.probe_share) == (expected, shares[expected])
