import numpy as np
import pytest

from vev_assets.stats.sequential import sample_sizes
from vev_assets_tests.support.looks import Replay


def pair(seed, gains, items=300, flips=0.2):
    """Two checkpoints' scores on a benchmark for each true gain. They disagree on `flips` of the items, or more."""
    draw, gains = np.random.default_rng([seed, 7]).random((len(gains), items)), np.array(gains)[:, None]
    broken = flips / 2 + np.maximum(0, -gains)
    return 1.0 * (draw < broken), 1.0 * (draw > 1 - broken - gains)


def test_samples_grow_from_twenty_clusters_to_all():
    assert sample_sizes(100) == [20, 25, 32, 40, 50, 63, 80, 100]
    assert sample_sizes(21) == [21]


@pytest.mark.slow
def test_equal_models_get_few_verdicts_and_the_interval_holds_at_the_stop():
    equal = [Replay(*pair(seed, [0], 200), seed).quick().overall for seed in range(500)]
    assert np.mean([found.verdict != "unclear" for found in equal]) <= 0.06
    apart = [Replay(*pair(seed, [0.2], 200), seed).quick() for seed in range(100)]
    assert np.mean([found.overall.low <= 0.2 <= found.overall.high for found in apart]) >= 0.94
    assert np.mean([found.share for found in apart]) < 0.6


@pytest.mark.slow
def test_a_large_gain_does_not_end_the_run_before_a_fall_elsewhere_is_seen():
    found = [Replay(*pair(seed, [0.6, -0.15], 1000, 0.1), seed).quick() for seed in range(40)]
    assert all(one.is_any_worse and one.overall.verdict == "better" for one in found)
    assert np.mean([one.share for one in found]) < 0.25
