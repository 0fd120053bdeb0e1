"""The built-in metrics: sacrebleu's, with its tokenizers and signatures, and two neural ones."""

import json
import logging
import math
import shlex
import shutil
import subprocess
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from functools import cache, lru_cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.metrics.base import Metric as Original
from sentencepiece import SentencePieceProcessor

from fairseq_mnmt.errors import MnmtError, check_choice, needing, reporting_os_errors
from fairseq_mnmt.evaluation.metrics import ngrams
from fairseq_mnmt.evaluation.metrics.base import Lines, Metric, Text
from fairseq_mnmt.evaluation.options import MetricOptions
from fairseq_mnmt.languages import standard_code, usual_variety
from fairseq_mnmt.stored import checksum

logger = logging.getLogger(__name__)

_LINES_CHECKED = 20
# By script, for text that has no spaces between its words. Any other gets 13a.
_TOKENIZERS = {
    **dict.fromkeys(["Hans", "Hant", "Hani"], "zh"),
    **dict.fromkeys(["Jpan", "Hira", "Kana", "Hrkt"], "ja-mecab"),
    "Kore": "ko-mecab",
    **dict.fromkeys(["Thai", "Khmr", "Laoo", "Mymr", "Tibt", "Lana", "Tale", "Talu"], "char"),
    **dict.fromkeys(["Tavt", "Yiii", "Java", "Bali"], "char"),
}
# With no spaces to count, any difference would make a whole line one edit.
_SCRIPTS_BY_CHARACTER = {"Hans", "Hant", "Hani", "Jpan"}
# In a reference. Each of up to a thousand shifts costs its length times the output's.
_MAX_WORDS = 500


class SignedMetric(Metric):
    """It carries sacrebleu's signature, so sacrebleu scores a sample in each language as well."""

    needs_source = False

    def __init__(self) -> None:
        self._checked: set[str] = set()

    def original(self, language: str) -> Original:
        raise NotImplementedError

    def count(self, lines: Lines) -> np.ndarray:
        """(lines, statistics)"""
        raise NotImplementedError

    def statistics(self, lines: Lines) -> np.ndarray:
        rows, language = self.count(lines), lines.target_language
        if language not in self._checked:
            self._checked.add(language)
            sample = slice(None, None, math.ceil(len(rows) / _LINES_CHECKED))
            (ours,) = np.asarray(self.scores(rows[sample].sum(axis=0, keepdims=True)))
            references = [text[sample] for text in lines.references]
            theirs = self.original(language).corpus_score(lines.outputs[sample], references).score
            if not math.isclose(ours, theirs, abs_tol=1e-6):
                raise MnmtError(
                    f"sacrebleu {version('sacrebleu')} gives a {self.title} of {theirs:.4f} for a "
                    f"sample in '{language}', and fairseq_mnmt {ours:.4f}, so its signature would "
                    "be false. Upgrade fairseq_mnmt, or install sacrebleu 2.6."
                )
        return rows

    def signature(self, language: str, references: int | str) -> str:
        original = copy(self.original(language))
        original.num_refs = int(references) if references != "var" else -1
        return original.get_signature().format()


class Bleu(SignedMetric, name="bleu"):
    title = "BLEU"

    def __init__(self, bleu: BLEU | None = None) -> None:
        """Without `bleu`, each language gets its usual tokenizer."""
        super().__init__()
        self._bleu = bleu

    @classmethod
    def create(cls, options: MetricOptions) -> Self:
        return cls(None if options.tokenize is None else bleu_with(options.tokenize, "--tokenize"))

    def original(self, language: str) -> BLEU:
        return self._bleu or bleu_for_language(language)

    def count(self, lines: Lines) -> np.ndarray:
        bleu = _indexed(lines.references, self.original(lines.target_language))
        return bleu.statistics(lines.outputs)

    def scores(self, totals: np.ndarray) -> np.ndarray:
        return ngrams.bleu_scores(totals)

    def line_scores(self, rows: np.ndarray) -> np.ndarray:
        return ngrams.bleu_scores(rows, effective_order=True)


class SpBleu(Bleu, name="spbleu"):
    title = "spBLEU"
    by_default = False

    @classmethod
    def create(cls, options: MetricOptions) -> Self:
        if options.spm is None:
            return cls(bleu_with("flores200", "spBLEU without --spm"))
        bleu, pieces = BLEU(tokenize="none"), Pieces.read(options.spm)
        bleu.tokenizer, bleu.tokenizer_signature = pieces, f"spm-{pieces.digest}"
        return cls(bleu)


def bleu_statistics(
    hypotheses: Sequence[str], references: Sequence[str], language: str
) -> np.ndarray:
    """A row of ten sufficient statistics a sentence, with the language's tokenizer."""
    return _indexed((tuple(references),), bleu_for_language(language)).statistics(hypotheses)


def bleu_from_statistics(totals: Sequence[float]) -> float:
    """BLEU from the sum of rows that `bleu_statistics` gave."""
    return float(ngrams.bleu_scores(np.asarray(totals, dtype=float)))


@lru_cache(2)  # All outputs that share references are scored in a row, perhaps by spBLEU too.
def _indexed(references: tuple[Text, ...], bleu: BLEU) -> ngrams.TokenBleu:
    def split(lines: Sequence[str]) -> list[list[str]]:
        return [bleu.tokenizer(line.rstrip()).split() for line in lines]

    return ngrams.TokenBleu(references, _tokens_13a if bleu.tokenizer_signature == "13a" else split)


@lru_cache(ngrams.CACHED_WORDS)
def _word_tokens_13a(word: str) -> list[str]:
    return [word] if word.isalpha() else bleu_with("13a", "BLEU").tokenizer(word).split()


def _tokens_13a(lines: Sequence[str]) -> list[list[str]]:
    """No rule of 13a looks across a space, so its slow patterns need see each word only once."""
    return [list(chain(*map(_word_tokens_13a, line.rstrip().split(" ")))) for line in lines]


@cache
def bleu_with(tokenizer: str, asker: str) -> BLEU:
    """`asker` is the flag that a message blames."""
    check_choice(asker, tokenizer, BLEU.TOKENIZERS)
    try:
        return BLEU(tokenize=tokenizer)
    except RuntimeError as error:  # MeCab is not installed, and sacrebleu says how to add it.
        raise MnmtError(f"{asker}: {' '.join(str(error).split())}") from error
    except OSError as error:
        raise MnmtError(
            f"{asker} needs the model {tokenizer}, which sacrebleu cannot download or read "
            f"({error}). Fetch it where there is a network, and give --metrics spbleu --spm FILE."
        ) from error


@cache
def bleu_for_language(code: str) -> BLEU:
    try:
        return BLEU(tokenize=_TOKENIZERS.get(usual_variety(code).script, "13a"))
    except RuntimeError:  # MeCab is not installed.
        language = standard_code(code)
        logger.warning(
            f"warning: BLEU for '{language}' is over characters, as its signature says. "
            f"For the standard tokenizer run: pip install 'sacrebleu[{language}]'"
        )
        return BLEU(tokenize="char")


class Pieces:
    """A sentencepiece model, which can stand in for one of sacrebleu's tokenizers."""

    def __init__(self, owner: str, model: bytes) -> None:
        self._processor = SentencePieceProcessor()
        try:
            self._processor.load_from_serialized_proto(model)
        except RuntimeError as error:
            raise MnmtError(f"--spm: {owner} is not a sentencepiece model.") from error
        self.digest = checksum([model])[:16]
        self.description = (
            f"the sentencepiece model of {owner} "
            f"({len(self._processor):,} pieces, SHA-256 {self.digest})"
        )

    @classmethod
    def read(cls, path: Path) -> "Pieces":
        with reporting_os_errors():
            return cls(str(path), path.read_bytes())

    def split(self, lines: Sequence[str]) -> list[list[str]]:
        return self._processor.encode(list(lines), out_type=str, num_threads=1)

    def __call__(self, line: str) -> str:
        return " ".join(self._processor.encode(line, out_type=str))


class Chrf(SignedMetric, name="chrf"):
    title = "chrF"
    with_words = False

    def original(self, language: str) -> CHRF:
        return CHRF(word_order=ngrams.WORD_ORDERS * self.with_words)

    def count(self, lines: Lines) -> np.ndarray:
        return ngrams.chrf_statistics(lines.references, lines.outputs, self.with_words)

    def scores(self, totals: np.ndarray) -> np.ndarray:
        return ngrams.chrf_scores(totals)


class ChrfPlusPlus(Chrf, name="chrf++"):
    title = "chrF++"
    with_words = True


class Ter(SignedMetric, name="ter"):
    title = "TER"
    lower_is_better = True
    by_default = False

    def original(self, language: str) -> TER:
        by_character = usual_variety(language).script in _SCRIPTS_BY_CHARACTER
        return TER(normalized=by_character, asian_support=by_character)

    def count(self, lines: Lines) -> np.ndarray:
        ter = self.original(lines.target_language)
        for text in lines.references:
            for number, reference in zip(lines.numbers, text, strict=False):
                if (words := len(ter.tokenizer(reference).split())) > _MAX_WORDS:
                    raise MnmtError(
                        f"TER takes references of up to {_MAX_WORDS} words, and line {number:,} "
                        f"has {words:,}. Split it into sentences."
                    )
        rows = zip(lines.outputs, *lines.references, strict=True)
        scores = [ter.sentence_score(output, references) for output, *references in rows]
        return np.array([(each.num_edits, each.ref_length) for each in scores])

    def scores(self, totals: np.ndarray) -> np.ndarray:
        edits, words = totals[..., 0], totals[..., 1]
        return 100 * np.where(words > 0, ngrams.ratio(edits, words), edits > 0)


class Comet(Metric, name="comet"):
    """Rei et al. (2020), times 100, by its own command, since its package pins old libraries."""

    title = "COMET"
    by_default = False

    def __init__(self, command: Sequence[str], model: str) -> None:
        self._command, self._model = command, model
        self._known: dict[tuple[str, str, str], float] = {}

    @classmethod
    def create(cls, options: MetricOptions) -> Self:
        try:
            command = shlex.split(options.comet_command)
        except ValueError as error:
            raise MnmtError(f"--comet-command: {error}.") from None
        if not command or not shutil.which(command[0]):
            raise MnmtError(
                f"COMET's command '{options.comet_command}' was not found. Run `pip install "
                "unbabel-comet` in an environment of its own, and give "
                "--comet-command THAT/bin/comet-score."
            )
        return cls(command, options.comet_model)

    def prepare(self, everything: Iterable[Lines]) -> None:
        triples = dict.fromkeys(
            triple
            for lines in everything
            for references in lines.references
            for triple in zip(lines.sources or (), lines.outputs, references, strict=True)
        )
        if triples:
            logger.info(f"COMET: scoring {len(triples):,} distinct lines")
            self._known = dict(zip(triples, self._run(*zip(*triples, strict=True)), strict=True))

    def sentence(self, source: str, output: str, references: Sequence[str]) -> float:
        return 100 * fmean(self._known[source, output, each] for each in references)

    def signature(self, language: str, references: int | str) -> str:
        return f"nrefs:{references}|model:{self._model}|scale:100"

    def _run(self, *texts: Text) -> list[float]:
        with TemporaryDirectory() as folder:
            answer = Path(folder, "scores.json")
            command = [*self._command, "--model", self._model, "--to_json", str(answer)]
            for name, lines in zip(("sources", "translations", "references"), texts, strict=True):
                text = "".join(" ".join(line.splitlines()) + "\n" for line in lines)
                Path(folder, name).write_text(text, encoding="utf-8")
                command += [f"--{name}", str(Path(folder, name))]
            command += ["--quiet", "--only_system"]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode or not answer.exists():
                said = " ".join(done.stderr.strip().splitlines()[-3:])
                raise MnmtError(f"{shlex.join(self._command)} gave no scores. It said: {said}")
            (scores,) = json.loads(answer.read_bytes()).values()
        return [each["COMET"] for each in scores]


class SentenceEncoder:
    """For the evaluation similarity: how alike a source and its translation are."""

    def __init__(self, name: str, device: str | None) -> None:
        with needing("sentence-transformers", "The evaluation similarity"):
            from sentence_transformers import SentenceTransformer
        try:
            self._model = SentenceTransformer(name, device=device)
        except Exception as error:  # Each library on the way raises classes of its own.
            cause = " ".join(str(error).split())
            raise MnmtError(f"--encoder: {name} cannot be loaded. {cause}") from error
        self._sources: dict[str, np.ndarray] = {}  # They come again in every direction.

    def statistics(
        self,
        sources: Sequence[str],
        outputs: Sequence[Sequence[str]],
        failures: Sequence[Collection[int]],
    ) -> list[np.ndarray]:
        """For each run, a row a line: 100 times the cosine, and 1. A blank source counts nothing.

        The encoder would give a copy, or a translation into another language, a high cosine. So
        the lines in `failures` get 0.
        """
        filled = [row for row, line in enumerate(sources) if line.strip()]
        counted = [
            [row for row in filled if row not in failed and lines[row].strip()]
            for lines, failed in zip(outputs, failures, strict=True)
        ]
        self._sources |= self._encode({sources[row] for row in filled} - self._sources.keys())
        vectors = self._encode(
            {lines[row] for lines, rows in zip(outputs, counted, strict=True) for row in rows}
        )
        statistics = np.zeros((len(outputs), len(sources), 2))
        statistics[:, filled, 1] = 1
        for own, lines, rows in zip(statistics, outputs, counted, strict=True):
            for row in rows:
                own[row, 0] = 100 * max(self._sources[sources[row]] @ vectors[lines[row]], 0)
        return list(statistics)

    def _encode(self, lines: set[str]) -> dict[str, np.ndarray]:
        ordered = sorted(lines)  # The same batches give the same rounding.
        vectors = self._model.encode(ordered, normalize_embeddings=True, show_progress_bar=False)
        return dict(zip(ordered, vectors, strict=True))
