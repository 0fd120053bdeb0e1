"""The rules of `--preset auto`, and the clock of a run that --stop-time-hours ends."""

import random
from dataclasses import asdict, replace

import pytest
import yaml

from fairseq_mnmt.models.options import SIZES
from fairseq_mnmt.tasks.choices import SHARES, Facts, choose
from fairseq_mnmt.tasks.clock import Clock
from fairseq_mnmt.tasks.config_file import PRESETS

CAPTIONS = Facts(174_000, 2_600_000, 29_000, languages=4, directions=6, zero_shot=6)
NEWS = Facts(9_000_000, 260_000_000, 4_500_000, vocabulary=32_000, is_gpu=True, has_bfloat16=True)


def run(facts, **typed):
    return {choice.flag: choice.value for choice in choose(facts, typed)} | typed


def batch(flags, workers=1):
    return flags["max_tokens"] * flags["update_freq"] * workers


@pytest.mark.parametrize("budget", [{}, {"max_update": 3200}, {"stop_time_hours": 1 / 6}])
def test_minutes_on_a_small_corpus_give_the_quick_preset(budget):
    quick, ours = yaml.safe_load((PRESETS / "quick.yaml").read_text()), run(CAPTIONS, **budget)
    for name in ("arch", "model-size", "rotary", "lexical-init", "optimizer", "lr", "dropout"):
        assert ours[name.replace("-", "_")] == quick[name]
    assert (ours["max_tokens"], ours["update_freq"]) == (560, 3)


@pytest.mark.parametrize("workers", [1, 4, 8])
@pytest.mark.parametrize("budget", [{}, {"max_update": 300}, {"stop_time_hours": 12}])
def test_a_large_corpus_on_gpus_gives_transformer_base(budget, workers):
    ours = run(replace(NEWS, workers=workers), **budget)
    assert (ours["model_size"], ours["dropout"]) == ("base", 0.1)
    assert batch(ours, workers) == pytest.approx(25_000, rel=0.05)


def test_less_text_time_or_hardware_give_a_smaller_model():
    assert run(replace(NEWS, tokens=500_000), stop_time_hours=12)["model_size"] == "tiny"
    assert run(NEWS, stop_time_hours=0.05)["model_size"] == "tiny"
    assert run(replace(NEWS, is_gpu=False))["model_size"] == "small"


def test_many_epochs_raise_dropout_and_a_long_or_wide_run_lowers_the_rate():
    short, long = run(CAPTIONS), run(CAPTIONS, max_update=30_000, model_size="tiny")
    assert long["dropout"] > short["dropout"] and long["lr"] < short["lr"]
    wide = run(CAPTIONS, encoder_embed_dim=480)
    assert wide["model_size"] == "base" and wide["lr"] < short["lr"]


def test_the_scheme_and_with_counted_updates_the_speed_change_nothing():
    usual = choose(CAPTIONS, {"arch": "mnmt_prepend"})
    assert choose(replace(CAPTIONS, threads=16, has_bfloat16=True), {"arch": "mnmt_cpg"}) == usual


def test_another_optimizer_gets_none_of_muons_settings():
    muon, adam, sgd = (run(CAPTIONS, optimizer=x) for x in ("mnmt_muon", "adam", "sgd"))
    assert adam["lr"] < muon["lr"] and "lr" not in sgd
    assert not {"momentum", "embedding_lr_factor"} & {*adam, *sgd}
    assert run(CAPTIONS, optimizer="adam", max_tokens=4000)["update_freq"] > 1  # to mix directions


def test_only_weights_that_were_trained_get_a_gentler_rate():
    tuning = replace(CAPTIONS, fine_tunes=SIZES["tiny"])
    assert run(tuning)["lr"] < run(tuning, train_only="cs")["lr"] == run(CAPTIONS)["lr"]
    assert run(replace(tuning, is_imported=True))["optimizer"] == "adam"


def test_any_facts_and_flags_give_settings_that_can_run():
    draw = random.Random(1)
    flags = {
        "max_update": [0, 1, 7, 10**7, -1],
        "stop_time_hours": [1e-9, 0.1, 1000, float("nan")],
        "max_tokens": [1, 50_000, 0],
        "batch_size": [1, 128],
        "update_freq": [1, 100],
        "encoder_embed_dim": [4, 100, 4096],
        "valid_lines": [1, 10**6],
        "save_interval_updates": [0, 1],
        **{name: [0, 0.1] for name in SHARES},
        "back_translate": [0, 0.3],
    }
    for _ in range(500):
        lines, directions = int(10 ** draw.uniform(0, 9)), draw.choice([1, 2, 200])
        facts = Facts(lines * directions, lines * directions * draw.choice([2, 200]), lines)
        facts = replace(facts, directions=directions, zero_shot=draw.choice([0, 6]))
        facts = replace(facts, is_gpu=draw.random() < 0.5, workers=draw.choice([1, 3, 64]))
        facts = replace(facts, has_validation=draw.random() < 0.5)
        typed = {name: draw.choice(x) for name, x in flags.items() if draw.random() < 0.25}
        chosen = {choice.flag: choice.value for choice in choose(facts, typed)}
        assert not chosen.keys() & typed.keys()
        for name in chosen.keys() & {"max_update", "max_tokens", "update_freq", "valid_lines"}:
            assert type(chosen[name]) is int and chosen[name] >= 1
        assert sum((chosen | typed).get(name, 0) for name in SHARES) < 1 and chosen["lr"] > 0


def test_the_clock_never_goes_back_and_leaves_time_to_close():
    clock, shares = Clock(1000, now=200, chooses_searches=True), []  # after a slow start
    for now in range(201, 1000):
        clock.saving = {400: 90, 600: 30}.get(now, clock.saving)
        clock.advance(now)
        shares.append(clock.spent)
    assert shares == sorted(shares) and shares[0] < 0.002
    assert 201 + shares.index(1) == pytest.approx(1000 - clock.reserve, abs=1)
    assert clock.reserve > 30 and shares[shares.index(1) - 1] > 0.99


def test_a_finished_clock_goes_on_only_with_more_time():
    saved = asdict(Clock(1000, spent=1, now=960))
    assert Clock(1000).resumed(saved, 960).spent == 1
    assert Clock(2000).resumed(saved, 960).spent == 0.48


@pytest.mark.parametrize(
    ("spare", "new_words", "lessons"),
    [
        (0.0, 0.02, {"back_translate": 0.5, "swap_words": 0.15}),
        (0.6, 0.32, {"revise": 0.65}),
        (0.9, 0.32, {"revise": 0.65}),
        (
            0.9,
            0.07,
            {
                "back_translate": 0.23,
                "swap_words": 0.069,
                "back_translate_mono": 0.54,
                "teach_sources": 0.54,
            },
        ),
    ],
)
def test_revision_takes_over_where_words_are_new(spare, new_words, lessons):
    facts = Facts(17_000, 360_000, 2_900, spare, new_words, languages=4, directions=6, zero_shot=6)
    chosen = {each.flag: each.value for each in choose(facts, {"max_update": 1800})}
    assert {flag: chosen[flag] for flag in SHARES if flag in chosen} == lessons
    assert ("restrict_output" in chosen) == ("revise" not in lessons)
