import json
import math
import re
import sys
from functools import partial

import fairseq_jobs
import pytest
import sacrebleu
from stores import packed

from fairseq_mnmt import MnmtError, Translator
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.store import StoreWriter
from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.evaluation.language_check import LanguageReport
from fairseq_mnmt.languages import Direction

pytestmark = pytest.mark.slow

AWKWARD = ["  two  spaces ", "a\ttab", "<unk> </s> @@ ▁ &amp;", "", "😀 狗"]


@pytest.fixture
def fairseq(monkeypatch, capsys):
    """Run `fairseq-COMMAND` in this process, and give its standard output."""
    from fairseq_cli import generate, interactive, validate

    def run(command, data, *flags):
        module = {"generate": generate, "interactive": interactive, "validate": validate}[command]
        plugin = ["--user-dir", "fairseq_mnmt", "--task", "mnmt"]
        monkeypatch.setattr(sys, "argv", [command, str(data), *plugin, *map(str, flags)])
        capsys.readouterr()
        module.cli_main()
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="module")
def model(trained):
    return trained("mnmt_attn")


@pytest.fixture(scope="module")
def other_data(tmp_path_factory):
    """Has a vocabulary of its own, awkward text, and Russian with no translation."""
    folder, segmenter = tmp_path_factory.mktemp("other"), train_segmenter(["other words"], 275)
    writer = StoreWriter(folder, Vocabulary(segmenter))
    ids = segmenter.encode(AWKWARD)
    writer.add_table("test", ["deu", "eng"], packed(list(zip(ids, reversed(ids), strict=True))))
    writer.add_table("test", ["ru"], packed([(row,) for row in ids]))
    writer.finish([Direction("deu", "eng")])
    return folder


def column(out, kind, fields=1):
    """What follows the number, and with `fields=2` the score, on each line of this kind."""
    return [line.split("\t", fields)[-1] for line in out.split("\n") if line[:2] == f"{kind}-"]


def read(corpus, language):
    return (corpus / f"test.{language}").read_text().splitlines()


def test_generate_prints_text_and_sacrebleu(model, demo_data, demo_corpus):
    result = fairseq_jobs.run("generate", demo_data, "--path", model, "-s", "de", "-t", "ru")
    assert result.returncode == 0, result.stderr
    german, russian = read(demo_corpus, "de"), read(demo_corpus, "ru")
    expected = Translator.load(model).translate(german, source="de", target="ru")
    assert (column(result.stdout, "S"), column(result.stdout, "T")) == (german, russian)
    assert column(result.stdout, "D", 2) == expected
    bleu = sacrebleu.corpus_bleu(expected, [russian]).score
    assert f"Generate test with beam=5: BLEU = {bleu:.2f}," in result.stdout


def test_generate_prints_nbest_pieces_and_scores_in_base_2(fairseq, model, demo_data, demo_corpus):
    flags = ["--beam", 3, "--nbest", 2, "--lenpen", 0.5, "--batch-size", 7]
    flags += ["--num-shards", 4, "--shard-id", 1]
    out = fairseq("generate", demo_data, "--path", model, "-s", "de", "-t", "en", *flags)
    found = Translator.load(model).nbest(
        read(demo_corpus, "de")[25:50], 2, source="de", target="en", beam=3, length_penalty=0.5
    )
    flat = [each for best in found for each in best]
    assert re.findall(r"^S-(\d+)", out, re.MULTILINE) == list(map(str, range(25, 50)))
    assert column(out, "H", 2) == [" ".join(each.pieces) for each in flat]
    for line, steps, each in zip(column(out, "D"), column(out, "P"), flat, strict=True):
        score, steps = float(line.split("\t")[0]), list(map(float, steps.split()))
        assert score == pytest.approx(each.score / math.log(2), abs=1e-4)
        assert score == pytest.approx(sum(steps) / len(steps) ** 0.5, abs=1e-2)


@pytest.mark.parametrize(
    ("command", "flag", "precision"),
    [
        ("generate", "--fp16", "float16"),
        ("generate", "--bf16", "bfloat16"),
        ("generate", "--precision=bfloat16", "bfloat16"),
        ("interactive", "--memory-efficient-fp16", "float16"),
        ("interactive", "--bf16", "bfloat16"),
    ],
)
def test_half_precision_is_honoured(
    fairseq, babbler, other_data, tmp_path, command, flag, precision
):
    flags = ["--path", babbler(), "-s", "de", "-t", "en", "--beam", 1, flag]
    (tmp_path / "in").write_text(AWKWARD[0])
    flags += ["--input", tmp_path / "in"] if command == "interactive" else ["--num-shards", 5]
    (line,) = column(fairseq(command, other_data, *flags), "D")

    def score(precision):
        translator = Translator.load(babbler(), precision=precision)
        ((best,),) = translator.nbest(AWKWARD[:1], 1, source="de", target="en", beam=1, raw=True)
        return pytest.approx(best.score / math.log(2), abs=1e-6)

    assert score("float32") != float(line.split("\t")[0]) == score(precision)


def test_generate_is_lossless_on_data_with_another_vocabulary(fairseq, model, other_data):
    out = fairseq("generate", other_data, "--path", model, "-s", "de", "-t", "en", "--remove-bpe")
    assert (column(out, "S"), column(out, "T")) == (AWKWARD, AWKWARD[::-1])
    expected = Translator.load(model).translate(AWKWARD, source="de", target="en", raw=True)
    assert column(out, "D", 2) == column(out, "H", 2) == expected


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--max-len-b 3", {"max_len_b": 3}),
        ("--max-len-b 200 --min-len 60", {"max_len_b": 200, "min_len": 60}),
        ("--max-len-a 0.5 --max-len-b 1", {"max_len_a": 0.5, "max_len_b": 1}),
        ("--no-repeat-ngram-size 1", {"no_repeat_ngram_size": 1}),
        ("--sampling --sampling-topk 9 --seed 4", {"sampling": True, "top_k": 9, "seed": 4}),
        ("--sampling --sampling-topp 0.8", {"sampling": True, "top_p": 0.8}),
    ],
)
def test_generate_takes_limits_and_samples(fairseq, babbler, other_data, flags, options):
    out = fairseq(
        "generate", other_data, "--path", babbler(), "-s", "de", "-t", "en", *flags.split()
    )
    translate = partial(Translator.load(babbler()).translate, source="de", target="en", raw=True)
    assert column(out, "D", 2) == translate(AWKWARD, **options) != translate(AWKWARD)


def test_generate_scores_references(fairseq, model, demo_data, demo_corpus):
    out = fairseq(
        "generate", demo_data, "--path", model, "-s", "de", "-t", "en", "--score-reference"
    )
    german, english = read(demo_corpus, "de"), read(demo_corpus, "en")
    assert column(out, "D", 2) == english
    scores = [float(line.split("\t")[0]) * math.log(2) for line in column(out, "D")]
    expected = Translator.load(model).score(german, english, source="de", target="en")
    assert scores == pytest.approx(expected, abs=1e-4)


def test_generate_needs_no_reference(fairseq, model, other_data):
    out = fairseq("generate", other_data, "--path", model, "-s", "ru", "-t", "en")
    assert len(column(out, "D")) == len(AWKWARD)
    assert not column(out, "T") and "BLEU" not in out


def test_generate_scores_with_the_targets_tokenizer():
    from fairseq_mnmt.tasks.generate_commands import MnmtScorer, ScorerConfig

    scorer = MnmtScorer(ScorerConfig())
    scorer.language = "zho"
    scorer.add_string("一只狗在草地上跑。", "一只猫在草地上跑。")
    expected = sacrebleu.corpus_bleu(scorer.pred, [scorer.ref], tokenize="zh").score
    assert scorer.score() == pytest.approx(expected) and expected > 50
    assert "tok:zh" in scorer.result_string()


def test_generate_takes_ensembles_exports_and_fairseqs_scorers(fairseq, model, demo_data, tmp_path):
    assert main(["export", str(model), "--destdir", str(tmp_path), "--directions", "de-en"]) == 0
    flags = ["-s", "de", "-t", "en", "--quiet", "--num-shards", 10]
    ours = fairseq("generate", demo_data, "--path", f"{model}:{model}", *flags)
    theirs = fairseq("generate", demo_data, "--path", tmp_path, *flags, "--scoring", "sacrebleu")
    assert re.search(r"BLEU = [\d.]+", ours)[0] in theirs


@pytest.fixture(scope="module")
def evaluated(model, demo_corpus, tmp_path_factory):
    report = tmp_path_factory.mktemp("report")
    flags = ["--testpref", demo_corpus / "test", "--destdir", report, "--beam", 2]
    flags += ["--evaluations", "round-trip,parallel-pivot", "--languages", "de,en,tr"]
    assert main(["evaluate", str(model), *map(str, flags)]) == 0
    cells = json.loads((report / "results.json").read_text())["cells"]
    return {tuple(cell["route"]): cell for cell in cells}


@pytest.mark.parametrize("route", ["de tr de", "en de tr"])
def test_the_scorers_agree_with_mnmt_evaluate(fairseq, model, demo_data, evaluated, route):
    source, pivot, target = route.split()
    flags = ["mnmt_round_trip"] if source == target else ["mnmt_pivot", "-t", target]
    flags += ["-s", source, "--pivot-lang", pivot, "--beam", 2, "--quiet"]
    out = fairseq("generate", demo_data, "--path", model, "--scoring", *flags)
    cell = evaluated[source, pivot, target]
    bleu, chrf = (cell["scores"][name]["score"] for name in ("bleu", "chrf"))
    assert f"BLEU = {bleu:.2f}, chrF = {chrf:.2f}," in out
    assert f"pivot, {pivot}: {LanguageReport(**cell['pivot_language'])}\n" in out
    assert f"output, {target}: {LanguageReport(**cell['output_language'])}\n" in out


def test_interactive_keeps_every_line_and_needs_no_data(model, demo_corpus, tmp_path):
    lines = [*AWKWARD, "a\u2028b", " ".join(read(demo_corpus, "de"))]
    flags = ["--path", model, "-s", "de", "-t", "ru", "--pivot-lang", "en", "--buffer-size", 4]
    result = fairseq_jobs.run("interactive", tmp_path / "none", *flags, stdin="\n".join(lines))
    assert result.returncode == 0, result.stderr
    expected = Translator.load(model).translate(
        lines, source="de", target="ru", pivot="en", raw=True
    )
    assert (column(result.stdout, "S"), column(result.stdout, "D", 2)) == (lines, expected)
    assert re.search("line 6 has .* in parts", result.stdout + result.stderr)


def test_interactive_reads_a_file_by_our_rules(fairseq, model, tmp_path):
    (tmp_path / "in").write_bytes(b"\xef\xbb\xbfa\rb\r\nc\n")
    flags = ["--path", model, "-s", "de", "-t", "en", "--input", tmp_path / "in"]
    assert column(fairseq("interactive", "-", *flags), "S") == ["a\rb", "c"]


# It takes `main` before the plugin is loaded.
PROGRAM = """
from fairseq import options
from fairseq_cli.{command} import main
main(options.parse_args_and_arch(options.get_generation_parser({command!r} == "interactive")))
"""


@pytest.mark.parametrize("command", ["generate", "interactive"])
@pytest.mark.parametrize("way", ["call", "python -m"])
def test_main_runs_however_it_is_reached(model, other_data, command, way):
    program = PROGRAM.format(command=command)
    if way == "python -m":
        program = f"import runpy; runpy.run_module('fairseq_cli.{command}', {{}}, '__main__', True)"
    flags = ["--path", model.parent, "-s", "de", "-t", "en", "--beam", 1]
    before = partial(exec, f"{program}\nraise SystemExit", {})
    done = fairseq_jobs.run(command, other_data, *flags, stdin="\n".join(AWKWARD), before=before)
    assert column(done.stdout, "S") == AWKWARD, done.stderr


@pytest.mark.parametrize(
    "flag",
    [
        "--match-source-len",
        "--diverse-beam-groups 2",
        "--prefix-size 1",
        "--print-alignment",
        "--replace-unk",
        "--lm-path lm.pt",
        "--amp",
        "--tpu",
        "--tokenizer moses",
        "--model-overrides {'dropout':0}",
    ],
)
def test_an_unsupported_flag_is_refused_by_name(fairseq, flag):
    with pytest.raises(MnmtError, match=f"^{flag.split()[0]} is not supported"):
        fairseq("generate", "data", "--path", "model.pt", "-s", "de", "-t", "en", *flag.split())


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        ("generate", "-s de", "Say which direction"),
        ("generate", "-s de -t fr", "Unknown language 'fr'"),
        ("generate", "-s de -t en --gen-subset dev", "has no 'dev' text in de"),
        ("generate", "-s de -t en --num-shards 2 --shard-id 2", "--shard-id must be"),
        ("generate", "-s de --scoring mnmt_round_trip", "needs a pivot"),
        ("generate", "-s ru -t de --pivot-lang en --scoring mnmt_pivot", "no 'test' references"),
        ("generate", "-s de -t en --fp16 --bf16", "either --fp16 or --bf16"),
        ("generate", "-s de -t en --bf16 --precision float32", "either --precision float32 or"),
        ("generate", "-s ru -t de --score-reference", "which --score-reference needs"),
        ("generate", "-s de -t en --score-reference --nbest 2", "has no search"),
        ("generate", "-s de -t en --sampling-topk 5", "--sampling-topk needs --sampling"),
        ("interactive", "-s de -t en --score-reference", "--score-reference is not supported"),
        ("interactive", "-s de -t en --quiet", "--quiet is not supported"),
        ("interactive", "-s de -t en --batch-size 8", "Raise --buffer-size"),
        ("generate", "-s de -t en --num-shards 9", "Shard 0 of 'test' has no lines"),
        ("interactive", "-s de -t en --input missing.txt", "missing.txt does not exist"),
        ("validate", "-s de -t en", "--valid-zero-shot"),
    ],
)
def test_mistakes_get_one_line(fairseq, model, other_data, command, flags, message):
    with pytest.raises(MnmtError, match=message):
        fairseq(command, other_data, "--path", model, *flags.split())
