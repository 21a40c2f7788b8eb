import numpy as np
import pytest

from vev_assets.stats.controls import Change
from vev_assets.stats.priors import Answers, beyond_chance, choose_without_prior

MOSTLY_A = np.repeat([0, 1, 2, 3], [80, 10, 8, 2])


def without_prior(gold, chosen, options=4):
    options = np.broadcast_to(options, gold.shape)
    return beyond_chance(Answers(gold, chosen, options, options), np.zeros(len(gold)))


@pytest.mark.parametrize(("chosen", "expected"), [(MOSTLY_A, 1), (0 * MOSTLY_A, 0.25), (0 * MOSTLY_A - 1, 0)])
def test_right_answers_keep_full_marks_and_one_answer_scores_an_even_guess(chosen, expected):
    assert without_prior(MOSTLY_A, chosen) == pytest.approx(expected)


def test_an_even_gold_leaves_accuracy_as_it_is_whatever_the_numbers_of_options():
    options, random = np.repeat([2, 3, 5], 30), np.random.default_rng(0)
    gold, chosen = np.arange(90) % options, random.integers(-1, options)
    assert without_prior(gold, chosen, options).mean() == pytest.approx(np.mean(gold == chosen))


def test_the_interval_covers_what_a_model_knows_whatever_it_guesses():
    random, covered = np.random.default_rng(0), 0
    for _ in range(300):
        gold, guesses = random.choice(4, 300, p=[0.7, 0.1, 0.1, 0.1]), random.choice(4, 300, p=[0.6, 0.3, 0.1, 0])
        low, high = Change.of(
            without_prior(gold, np.where(random.random(300) < 0.4, gold, guesses)), np.arange(300)
        ).interval(0)
        covered += low <= 0.4 + 0.6 / 4 <= high
    assert 0.92 <= covered / 300 <= 0.99


def test_offsets_undo_any_liking_and_take_nothing_from_a_model_that_is_right():
    noise, liking = np.random.default_rng(0).normal(size=(100, 4)), [7, 0, -2, 1]
    weak, strong = (noise + skill * np.eye(4)[MOSTLY_A] for skill in (1, 9))
    assert (choose_without_prior(weak + liking, MOSTLY_A) == choose_without_prior(weak, MOSTLY_A)).all()
    assert (choose_without_prior(strong + liking, MOSTLY_A) == MOSTLY_A).all()
