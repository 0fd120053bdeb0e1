"""The task's dictionaries, BPE and generator, used as those of any fairseq task."""

from argparse import Namespace

import pytest
import torch
from fairseq import checkpoint_utils, options, utils
from fairseq.data import Dictionary
from fairseq.dataclass.configs import GenerationConfig
from models_for_tests import ARCHS

import fairseq_mnmt.tasks  # noqa: F401
from fairseq_mnmt import MnmtError, Translator

AWKWARD = ["  two  spaces ", "a\ttab\u00a0and\u2028more", "<unk> </s> @@ ▁ &amp;", "", "😀 狗"]


@pytest.fixture(autouse=True)
def no_patches(monkeypatch):
    monkeypatch.setattr(options, "parse_args_and_arch", options.parse_args_and_arch.__wrapped__)


def load(*paths, target_lang="en"):
    models, _, task = checkpoint_utils.load_model_ensemble_and_task(list(map(str, paths)))
    task.cfg.source_lang, task.cfg.target_lang = "de", target_lang
    return models, task


def sample_of(task, lines):
    tokens, lengths = task.get_interactive_tokens_and_lengths(lines, task.build_bpe(None).encode)
    dataset = task.build_dataset_for_inference(tokens, lengths)
    return dataset.collater([dataset[index] for index in range(len(dataset))])


def hypotheses(models, task, lines, args):
    """Each line's, in the lines' order."""
    sample = sample_of(task, lines)
    found = task.inference_step(task.build_generator(models, args), models, sample)
    return [found[row] for row in sample["id"].argsort()]


def text_of(task, hypothesis):
    return task.build_bpe(None).decode(task.target_dictionary.string(hypothesis["tokens"]))


@pytest.mark.parametrize("archs", [*([arch] for arch in ARCHS), ["mnmt_attn", "mnmt_cpg"]], ids=str)
def test_it_gives_the_text_of_mnmt_translate(babbler, mnmt, lines, archs):
    paths, lines = [babbler(arch) for arch in archs], [*lines[2:6], *AWKWARD]
    models, task = load(*paths)
    found = hypotheses(models, task, lines, GenerationConfig(beam=2))
    flags = ["-s", "de", "-t", "en", "--raw", "--beam", 2]
    stdin = "\n".join(lines).encode()
    _, out, _ = mnmt("translate", ":".join(map(str, paths)), *flags, stdin=stdin)
    assert [text_of(task, best[0]) for best in found] == out.split("\n")[:-1]
    assert len(set(out.split("\n"))) > 3


def test_the_dictionary_and_bpe_lose_nothing(babbler):
    _, task = load(babbler())
    bpe, dictionary = task.build_bpe(None), task.source_dictionary
    assert isinstance(dictionary, Dictionary)
    assert dictionary.symbols == task.card.vocabulary.shared.pieces
    for line in AWKWARD:
        tokens = dictionary.encode_line(bpe.encode(line), add_if_not_exist=False)
        assert bpe.decode(dictionary.string(tokens)) == line


def test_hypotheses_have_fairseqs_form_and_references_are_scored(babbler, lines):
    models, task = load(babbler())
    (found,) = hypotheses(models, task, lines[:1], Namespace(beam=3, lenpen=0.5, max_len_b=40))
    keywords = {"source": "de", "target": "en", "raw": True, "lenpen": 0.5, "max_len_b": 40}
    (expected,) = Translator.load(babbler()).nbest(lines[:1], 3, beam=3, **keywords)
    scores = [each["score"].item() for each in found]
    assert scores == pytest.approx([each.score for each in expected], abs=1e-3)

    sample = sample_of(task, lines[:1]) | {"target": found[0]["tokens"][None]}
    scorer = task.build_generator(models, GenerationConfig(score_reference=True))
    ((scored,),) = task.inference_step(scorer, models, sample)
    steps = found[0]["positional_scores"]
    assert scored["positional_scores"][1 : len(steps)].tolist() == pytest.approx(
        steps[1:].tolist(), abs=1e-3
    )


def test_the_tasks_own_samples_name_their_direction(trained, demo_data, demo_corpus):
    path = trained("mnmt_attn")
    models, cfg, task = checkpoint_utils.load_model_ensemble_and_task(
        [str(path)], arg_overrides={"data": str(demo_data), "valid_lines": 1}
    )
    task.load_dataset("valid")
    dataset, generator = task.dataset("valid"), task.build_generator(models, cfg.generation)
    for index in (0, len(dataset) - 1):
        (source, target), sample = dataset[index][0], dataset.collater([dataset[index]])
        (found,) = task.inference_step(generator, models, sample)
        line = (demo_corpus / f"valid.{source}").read_text().splitlines()[:1]
        expected = Translator.load(path).translate(line, source=source, target=target, raw=True)
        assert [text_of(task, found[0])] == expected


def test_samples_follow_torchs_seed(babbler, lines):
    models, task = load(babbler())

    def draw(seed):
        with utils.set_torch_seed(seed):
            (found,) = hypotheses(models, task, lines[:1], GenerationConfig(beam=2, sampling=True))
        return [text_of(task, each) for each in found]

    assert draw(1) == draw(1) != draw(2)


def test_what_the_search_cannot_do_is_refused(babbler):
    models, task = load(babbler())
    with pytest.raises(MnmtError, match="--diverse-beam-groups is not supported"):
        task.build_generator(models, GenerationConfig(diverse_beam_groups=2))
    generator, sample = task.build_generator(models, Namespace()), sample_of(task, ["Hund"])
    with pytest.raises(MnmtError, match="takes no prefix_tokens"):
        task.inference_step(generator, models, sample, prefix_tokens=torch.tensor([[5]]))
    with pytest.raises(MnmtError, match="Say which direction"):
        hypotheses(*load(babbler(), target_lang=None), ["Hund"], GenerationConfig())
