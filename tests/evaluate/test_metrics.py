from itertools import permutations

import numpy as np
import pytest

from atlas.evaluate.metrics import bootstrap_interval, paired_bootstrap, place_answers, place_by_chance


def place(*pools):
    """Each pool is (scores, positions of the correct candidates)."""
    scores = np.array([score for pool, _ in pools for score in pool], float)
    is_answer = np.array([i in correct for pool, correct in pools for i in range(len(pool))], bool)
    return place_answers(scores, is_answer, np.cumsum([0, *(len(pool) for pool, _ in pools)]))


def test_worked_cases():
    placings = place(
        ([1, 3, 2], [2]),  # second
        ([9, 5, 5, 5], [1]),  # second, third or fourth
        ([2, 1], []),  # absent
        ([], []),  # no candidates
        ([np.nan, -4], [0]),  # unscored, so last
        (range(26), [0]),  # just past the cutoff
    )
    assert placings.reciprocal_ranks() == pytest.approx([1 / 2, (1 / 2 + 1 / 3 + 1 / 4) / 3, 0, 0, 1 / 2, 0])
    assert placings.expected_ranks() == pytest.approx([2, 3, np.nan, np.nan, 2, 26], nan_ok=True)
    assert placings.hit_rates(5)[1] == pytest.approx([0, 1 / 3, 2 / 3, 1, 1])


def test_chance_is_the_harmonic_number_over_the_pool_size():
    placings = place_by_chance(np.arange(100) == 7, np.array([0, 100]))
    assert placings.reciprocal_ranks() == pytest.approx([sum(1 / rank for rank in range(1, 26)) / 100])


@pytest.mark.parametrize("seed", range(30))
def test_ties_equal_the_average_over_every_file_order(seed):
    random = np.random.default_rng(seed)
    scores = random.integers(3, size=random.integers(3, 7)).tolist()
    correct = random.choice(len(scores), random.integers(1, 4), replace=False).tolist()
    orders = (sorted(order, key=lambda i: -scores[i]) for order in permutations(range(len(scores))))
    ranks = np.array([1 + min(map(order.index, correct)) for order in orders])
    placings = place((scores, correct))
    assert placings.expected_ranks()[0] == pytest.approx(ranks.mean())
    assert placings.reciprocal_ranks(3)[0] == pytest.approx(np.mean((ranks <= 3) / ranks))
    assert placings.hit_rates(6)[0] == pytest.approx([np.mean(ranks <= k) for k in range(1, 7)])


def test_bootstrap_interval_is_near_the_normal_one():
    values = np.random.default_rng(1).random(400)
    half_width = 1.96 * values.std() / 20
    assert bootstrap_interval(values) == pytest.approx(values.mean() + np.array([-1, 1]) * half_width, abs=0.003)


def test_repeating_a_molecule_does_not_narrow_its_interval():
    values = np.random.default_rng(2).random(50)
    repeated = bootstrap_interval(np.repeat(values, 10), groups=np.repeat(np.arange(50), 10))
    assert repeated == pytest.approx(bootstrap_interval(values))


def test_pairing_finds_a_gain_far_smaller_than_the_spread():
    values = np.random.default_rng(3).random(100)
    assert paired_bootstrap(values + 0.01, values) == pytest.approx((0.01, 0.01, 0.01))
