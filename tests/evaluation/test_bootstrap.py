import random

import pytest
from fake_systems import TEXT
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from fairseq_mnmt.evaluation.metrics import METRICS, Lines
from fairseq_mnmt.evaluation.significance import Sampled

REFERENCES = TEXT["en"] + TEXT["de"] + TEXT["fr"][:1]


def damaged(seed):
    chance = random.Random(seed)
    return [" ".join(w for w in line.split() if chance.random() > 0.2) for line in REFERENCES]


def sampled(lines, name):
    metric = METRICS[name]()
    statistics = metric.statistics(Lines(tuple(lines), (tuple(REFERENCES),), "en"))
    return Sampled.totals(statistics).map(metric.scores)


@pytest.mark.parametrize(("name", "metric"), [("bleu", BLEU()), ("chrf", CHRF())])
def test_interval_and_p_value_are_sacrebleus(name, metric):
    systems = [("a", damaged(1)), ("b", damaged(2))]
    _, table = PairedTest(systems, {name: metric}, [REFERENCES], test_type="bs")()
    expected = list(table.values())[1][1]
    baseline, other = (sampled(lines, name) for _, lines in systems)
    assert other.margin() == pytest.approx(expected.ci, abs=1e-3)
    assert other.p_value(baseline) == pytest.approx(expected.p_value)
    assert 0.01 < expected.p_value < 0.9


def test_a_system_does_not_differ_from_itself():
    score = sampled(damaged(1), "bleu")
    assert score.p_value(score) == 1


def test_directions_that_move_together_do_not_narrow_the_interval():
    score = sampled(damaged(1), "bleu")
    assert Sampled.mean([score] * 9).margin() == pytest.approx(score.margin(), abs=1e-4)
