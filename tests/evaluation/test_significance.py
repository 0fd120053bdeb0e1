"""Simulated systems: a score is a mean over lines, and a run has luck of its own."""

import numpy as np
import pytest

from fairseq_mnmt.evaluation.significance import SIGNIFICANT, Sampled, p_value, paired_p_value

LINES, TRIALS = 200, 600
MOST = SIGNIFICANT + 2 * (SIGNIFICANT / TRIALS) ** 0.5  # The trials are a sample too.


def share_called_different(seeds, luck, habit, gap=0.0, test=p_value):
    """`habit` is how much a system's runs share in doing well on some lines, and ill on others."""
    generator = np.random.default_rng(0)

    def system(count, level):
        shared = generator.normal(level, habit, LINES)
        lines = [
            shared + generator.normal(generator.normal(0, luck), 7, LINES) for _ in range(count)
        ]
        return [Sampled.totals(each / LINES) for each in lines]

    p_values = [test(system(seeds[0], gap), system(seeds[1], 0)) for _ in range(TRIALS)]
    return np.mean(np.less(p_values, SIGNIFICANT))


@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (1, 3)])
@pytest.mark.parametrize(("luck", "habit"), [(0, 0), (0, 20), (1, 5), (10, 5)])
def test_few_equal_systems_are_called_different(seeds, luck, habit):
    assert share_called_different(seeds, luck, habit) <= MOST


@pytest.mark.parametrize("luck", [0, 1, 10])
def test_few_equal_ways_of_using_a_run_are_called_different(luck):
    assert share_called_different((2, 2), luck, 5, test=paired_p_value) <= MOST


def test_with_one_seed_luck_passes_for_a_difference():
    assert share_called_different((1, 1), luck=2, habit=0) > 0.5


def test_a_real_gap_is_found():
    assert share_called_different((3, 3), luck=0.5, habit=3, gap=3) > 0.8
