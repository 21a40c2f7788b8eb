import numpy as np
import pytest
from scipy.stats import binomtest

from vev_assets.benchmarks.mme import BENCHMARK as MME
from vev_assets.report.gate import Outcome, gate_on
from vev_assets.report.schema import Comparison, Verdict
from vev_assets.stats.bootstrap import difference
from vev_assets.stats.metrics import ACCURACY, Metric, accuracy, all_right
from vev_assets.stats.permutation import holm, p_value
from vev_assets.stats.rows import Rows
from vev_assets.stats.verdict import average_evidence, compute_evidence, decide


def rows(values, per_cluster=1):
    places = np.arange(len(values))
    tags = {"pair": (places // 2).astype(str), "category": np.where(places // 2 % 2, "count", "color")}
    return Rows(np.array(values, float), np.full(len(values), np.nan), (places // per_cluster).astype(str), tags)


def evidence(first, second, metric=ACCURACY, per_cluster=1, seed=0, stream=0):
    return compute_evidence(
        metric, rows(first, per_cluster), rows(second, per_cluster), np.ones(len(first), bool), seed, stream
    )


def changed(fixed, broken, n=100, **options):
    same = [1] * (n - fixed - broken)
    return evidence([0] * fixed + [1] * broken + same, [1] * fixed + [0] * broken + same, **options)


@pytest.mark.parametrize(
    ("fixed", "broken", "word"),
    [(4, 0, "unclear"), (8, 2, "unclear"), (5, 0, "unclear"), (6, 0, "better"), (1, 9, "worse"), (10, 2, "better")],
)
def test_on_few_changes_it_is_the_exact_sign_test(fixed, broken, word):
    for one in (changed(fixed, broken), average_evidence([changed(fixed, broken)])):
        (found,) = decide([one])
        assert (found.verdict, found.fixed, found.broken) == (word, fixed, broken)
        assert found.p == pytest.approx(binomtest(fixed, fixed + broken).pvalue)
        assert found.difference == pytest.approx((fixed - broken) / 100)


def test_on_many_it_is_close_to_it():
    assert decide([changed(30, 18)])[0].p == pytest.approx(binomtest(30, 48).pvalue, abs=0.015)


def test_a_checkpoint_against_itself_is_exactly_zero():
    (found,) = decide([changed(0, 0)])
    assert (found.verdict, found.difference, found.p) == ("unclear", 0, 1)
    assert (found.low, found.high) == pytest.approx((-0.0362, 0.0362), abs=1e-4)  # Clopper and Pearson's for 0 of 100
    assert found.detectable == pytest.approx(0.06)
    assert decide([changed(0, 0, n=5)])[0].detectable is None


def test_whole_clusters_are_swapped():
    assert decide([changed(16, 0, per_cluster=4)])[0].p == 2 / 2**4


def test_on_many_changes_the_interval_is_close_to_the_paired_bootstraps():
    first, second = np.random.default_rng(0).random((2, 200)) < 0.6
    (found,) = decide([evidence(first, second, per_cluster=4)])
    expected = difference(ACCURACY, rows(first, 4), rows(second, 4))
    assert (found.difference, found.low, found.high) == pytest.approx(
        (expected.value, expected.low, expected.high), abs=0.015
    )


def test_the_interval_excludes_zero_exactly_where_the_word_is_not_unclear():
    random = np.random.default_rng(0)
    for seed in range(150):
        sizes = random.integers(1, 60, size=random.integers(1, 5))
        counts = [(*random.multinomial(n, [0.3, 0.05, 0.65])[:2], n) for n in sizes]
        parts = [changed(*one, per_cluster=1 + seed % 3, seed=seed, stream=at) for at, one in enumerate(counts)]
        for found in (*decide(parts), *decide([average_evidence(parts)])):
            assert (found.low <= 0 <= found.high) == (found.verdict == "unclear")
            assert -1 <= found.low <= found.difference <= found.high <= 1 and found.low < found.high


@pytest.mark.parametrize(("n", "fixed", "broken"), [(24, 0.3, 0), (100, 0.02, 0), (100, 0.08, 0), (100, 0.1, 0.02)])
def test_the_interval_covers_on_few_changes(n, fixed, broken):
    counts = np.random.default_rng(0).multinomial(n, [fixed, broken, 1 - fixed - broken], size=1000)[:, :2]
    kinds, times = np.unique(counts, axis=0, return_counts=True)
    found = [decide([changed(*kind, n)])[0] for kind in kinds]
    assert np.average([one.low <= fixed - broken <= one.high for one in found], weights=times) >= 0.93


@pytest.mark.parametrize("metric", [all_right("pairs", "pair"), MME.metrics[0]])
def test_a_metric_of_groups_agrees_with_swapping_by_hand(metric):
    first, second = np.random.default_rng(3).random((2, 16)) < [[0.4], [0.9]]

    def gain(swap):
        mask = np.repeat(swap >> np.arange(8) & 1, 2)
        sides = np.where(mask, second, first), np.where(mask, first, second)
        before, after = (metric.statistic(rows(side, 2), np.ones((1, 16)))[0] for side in sides)
        return after - before

    found = evidence(first, second, metric, per_cluster=2)
    assert found.swapped[0] == pytest.approx(gain(0))
    assert p_value(found.swapped) == p_value(np.array([gain(swap) for swap in range(256)]))


def test_the_short_way_for_a_plain_mean_gives_the_same_swaps():
    first, second = np.random.default_rng(0).integers(3, size=(2, 90)) / 3
    unknown = Metric("mean", lambda rows, weights: accuracy(rows, weights))
    short, long = (evidence(first, second, metric, per_cluster=4).swapped for metric in (ACCURACY, unknown))
    assert short == pytest.approx(long, abs=1e-12)


def test_points_cannot_enter_the_mean():
    with pytest.raises(ValueError, match="only rates"):
        average_evidence([changed(2, 0, metric=MME.metrics[0], per_cluster=2)])


def test_less_of_an_error_is_better():
    errors = Metric("errors", lambda rows, weights: 1 - accuracy(rows, weights), "error")
    assert decide([changed(9, 0, metric=errors)])[0].verdict == "better"


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert [one.verdict for one in decide([changed(6, 0), changed(0, 0)])] == ["unclear", "unclear"]


def test_the_mean_is_unweighted():
    (found,) = decide([average_evidence([changed(10, 0, n=20), changed(0, 100, n=1000, stream=1)])])
    assert found.difference == pytest.approx((0.5 - 0.1) / 2)


def test_a_small_benchmark_does_not_hide_what_a_large_one_can_detect():
    (found,) = decide([average_evidence([changed(12, 0, n=400), changed(0, 0, n=6, stream=1)])])
    assert (found.verdict, found.detectable < found.difference) == ("better", True)


def studies(count, sizes, gain=0.0):
    """Each model has its own luck on each cluster, so that the items of one are far from independent."""
    random = np.random.default_rng(0)
    for study in range(count):
        parts = []
        for stream, (clusters, per_cluster) in enumerate(sizes):
            chance = random.beta(0.7, 0.3, size=(2, clusters)).repeat(per_cluster, axis=1)
            first, second = random.random(chance.shape) < chance
            second |= random.random(len(second)) < gain / 0.3
            parts.append(evidence(first, second, per_cluster=per_cluster, seed=study, stream=stream))
        yield decide([average_evidence(parts)])[0], decide(parts)


@pytest.mark.slow
def test_equal_models_get_a_verdict_at_most_6_percent_of_the_time():
    found = list(studies(1000, [(40, 1), (20, 2), (10, 6)]))
    assert 0.03 <= np.mean([overall.verdict != "unclear" for overall, _ in found]) <= 0.06
    assert np.mean([any(one.verdict != "unclear" for one in each) for _, each in found]) <= 0.06
    assert np.mean([overall.low <= 0 <= overall.high for overall, _ in found]) >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("benchmarks", [1, 22])
def test_equal_models_fail_the_gate_at_most_6_percent_of_the_time(benchmarks):
    def fails(overall, each):
        verdicts = [Verdict(f"b{at}", None, **vars(one)) for at, one in enumerate([overall, *each])]
        return gate_on([Comparison("b", "a", True, True, verdicts)]).outcome()[0] is not Outcome.PASSED

    assert 0 < np.mean([fails(*study) for study in studies(300, [(50, 1)] * benchmarks)]) <= 0.06


@pytest.mark.slow
def test_the_detectable_difference_is_detected_four_times_in_five():
    detectable = np.mean([overall.detectable for overall, _ in studies(10, [(400, 1)], gain=0.12)])
    found = [overall.verdict == "better" for overall, _ in studies(150, [(400, 1)], gain=detectable)]
    assert 0.7 <= np.mean(found) <= 0.9
