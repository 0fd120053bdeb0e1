"""What any objective can count on."""

from dataclasses import dataclass, replace

import networks
import pytest
import torch
from mixtures import mixture_of
from stores import random_store

from fairseq_mnmt.data.card import format_budget
from fairseq_mnmt.data.mixture import format_chances
from fairseq_mnmt.data.store import Bitext
from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.data.vocabulary import PAD
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import flag
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.training.batch import Feed
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.objectives import OBJECTIVES, Lesson, Objective, Objectives, Supplement
from fairseq_mnmt.training.update import Updater

EN_DE = Direction("en", "de")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("data"), {"en-de": 60, "en-fr": 50})


@pytest.fixture(autouse=True)
def forget_new_objectives():
    before = dict(OBJECTIVES)
    yield
    OBJECTIVES.clear()
    OBJECTIVES.update(before)


def update(store, pass_tokens=None, **flags):
    network, objectives = networks.network("mnmt_attn", dropout=0.0), Objectives(flags, 10)
    stream = BatchStream(mixture_of(store, 10, **flags), BatchLimits(60, None), 1)
    batches = next(Feed(stream, 6, objectives.prepare))
    updater = Updater(network, Loss(0.1, objectives), pass_tokens=pass_tokens)
    return network, batches, updater.update(batches, list).read()


@pytest.mark.parametrize("pass_tokens", [1, 10**6])
def test_an_extra_loss_counts_for_each_token_and_logs_weighted_means(pass_tokens, store):
    @dataclass
    class Pull(Objective, name="pull down"):
        pull: float = flag(0.0, "")

        def loss(self, network, predictions, report):
            for each in predictions:
                report("lines", torch.tensor(len(each.batch.target)), each.batch.tokens)
            tokens = sum(each.batch.tokens for each in predictions)
            return self.pull * tokens * network.embedding("de").sum()

    without, _, figures = update(store, pass_tokens)
    assert figures.reported == {}
    network, batches, with_pull = update(store, pass_tokens, pull=2.0)
    torch.testing.assert_close(network.embedding("de").grad, without.embedding("de").grad + 2)
    assert with_pull.tallies == figures.tallies
    tokens = sum(batch.tokens for batch in batches)
    mean = sum(len(batch.target) * batch.tokens for batch in batches) / tokens
    assert with_pull.reported == {"pull_down_lines": pytest.approx((mean, tokens))}


@pytest.mark.parametrize("step", ["prepare", "synthesise"])
def test_only_its_own_batches_are_changed_and_their_tokens_counted_again(step, store):
    @dataclass
    class Short(Objective, name="short"):
        short: bool = flag(False, "")

        def supplement(self, mixture):
            return Supplement([Lesson(EN_DE, mixture.parallel[EN_DE])], 0.5)

    setattr(Short, step, lambda _, batch, *__: replace(batch, target=batch.target[:, :2]))
    _, batches, figures = update(store, short=True)
    own = [batch for batch in batches if batch.lesson.kind == "short"]
    others = sum(
        int((batch.target != PAD).sum()) for batch in batches if batch.lesson.kind != "short"
    )
    assert len(own) == 3
    assert sum(x.ntokens for x in figures.tallies) == others + sum(2 * len(b.target) for b in own)
    assert Objectives({"short": True}).remedies == ["--short"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, _: x._replace(share=1.0), "a share from 0 to below 1"),
        (lambda x, _: x._replace(start=0.6, end=0.5), "a start and an end"),
        (lambda x, _: x._replace(start=0.5), "--max-update"),
        (lambda x, _: x._replace(lessons=[]), "lessons, and only one"),
        (lambda x, _: x._replace(lessons=x.lessons * 2), "only one for a direction"),
        (lambda x, t: x._replace(lessons=[Lesson(Direction("en", "xx"), t)]), "languages that"),
        (lambda x, t: x._replace(lessons=[Lesson(EN_DE, Bitext(t.source, []))]), "equal sides"),
    ],
)
def test_a_supplement_that_cannot_work_is_named(change, message, store):
    mixture = mixture_of(store, 0)
    text = mixture.parallel[EN_DE]
    with pytest.raises(MnmtError, match=f"The objective 'mine' needs .*{message}"):
        mixture.add("mine", change(Supplement([Lesson(EN_DE, text)], 0.1), text))


def test_a_name_has_one_owner():
    with pytest.raises(MnmtError, match=r"Autoencoding and .*Mine are named 'auto-encoding'"):

        class Mine(Objective, name="auto-encoding"): ...


def test_many_lessons_are_logged_in_a_few_lines(tmp_path):
    codes = ["de", "fr", "cs", "pl", "nl", "it", "es", "pt"]
    store = random_store(tmp_path, {f"en-{code}": 5 for code in codes})
    mixture = mixture_of(store, 10, back_translate=0.2, synthetic_start=0)
    assert format_chances(mixture.chances(0)) == (
        "parallel 80.0% over 16 directions (5% to 5% each), "
        "back-translation 20.0% over 56 directions (0.36% to 0.36% each)"
    )
    stream = BatchStream(mixture, BatchLimits(60, None), 1)
    stream.next_update(100)
    lines = format_budget(stream.budget()).splitlines()
    assert len(lines) == 13
    assert lines[7].startswith("54 others")
    assert sum(float(line.split()[-1]) for line in lines[2:]) == pytest.approx(100)
    assert len(format_budget(stream.budget(), whole=True).splitlines()) == 2 + 64
