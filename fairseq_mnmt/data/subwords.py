"""Learns a lossless sentencepiece vocabulary from a corpus, and encodes a corpus with one."""

import io
import logging
import math
import re
import statistics
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import countOf

import numpy as np
import regex
from sentencepiece import SentencePieceTrainer

from fairseq_mnmt.data.blocks import Spool, TextBlock
from fairseq_mnmt.data.store import PackedBlock
from fairseq_mnmt.data.vocabulary import BOS, EOS, PAD, SPACE_MARK, UNK, Segmenter, Vocabulary
from fairseq_mnmt.errors import MnmtError

logger = logging.getLogger(__name__)

_FIXED_PIECES = 4 + 256  # the special pieces, and one for each byte
MIN_SIZE, MAX_SIZE = _FIXED_PIECES + 10, 1_000_000  # Models for 200 languages have a quarter of it.
# Bounds on the sample, in bytes. Text without spaces takes most memory to learn from.
_BYTES_PER_LANGUAGE, _BYTES_IN_ALL = 20_000_000, 100_000_000
# Single characters get at most this share of the learned pieces, and the rarest are left to bytes.
_MAX_CHARACTER_SHARE = 0.75
# A character must be seen this often to get a piece.
_MIN_CHARACTER_COUNT = 2
# Longer runs without a space, as in Chinese, are cut: sentencepiece skips very long input.
_MAX_WORD_LENGTH = 256
# Spaces, and what must stay out of pieces: control characters and sentencepiece's own marks.
_WORD_BREAK = re.compile(f"[\x00-\x1f{SPACE_MARK}▅]")

# For `choose_size`. Between these shares of words that occur once,
_RARE_SHARES = 0.04, 0.09
_PIECES_PER_ROOT = 5.2, 2.4  # a script gets these for the square root of its characters,
_MOST_TEXT = 4, 1  # which count up to these multiples of the parallel text.
_AMPLE_SIZE, _FEW_LANGUAGES = 32_000, 4  # the most pieces that so many languages get
_LINES_INSPECTED = 30_000  # to count a language's words
_LETTERS_INSPECTED = 10_000  # to tell a language's script

_ID_TYPE = "I"  # Both array and numpy read this as an unsigned C int.
_MAX_WORDS = 300_000  # Bounds each worker's memory.
# Text that a model changes if it normalises, lacks byte pieces or treats the first word apart.
_PROBE = " a  b\u00a0c\td Ａ\u200b ﬁ \U00010348 "


@dataclass(frozen=True)
class Sample:
    """Distinct lines from all over a language's text."""

    lines: list[str]
    step: int = 1  # Each stands for this many.

    @property
    def characters(self) -> int:
        """In all the distinct text."""
        return self.step * sum(map(len, self.lines))

    @property
    def script(self) -> str:
        """That of most letters, as their Unicode names begin: LATIN, CJK..."""
        letters = filter(str.isalpha, chain.from_iterable(self.lines))
        names = (unicodedata.name(x, "").split(" ")[0] for x in islice(letters, _LETTERS_INSPECTED))
        return statistics.mode([*names] or [""])

    @property
    def rare_share(self) -> float:
        """Of its words, those that occur once. About as many are new in new text (Good 1953)."""
        text = "\n".join(self.lines[:_LINES_INSPECTED]).lower()
        counts = Counter(regex.findall(r"\w+", text))
        return countOf(counts.values(), 1) / counts.total() if counts else 1.0


def samples_of(spools: Sequence[Spool]) -> dict[str, Sample]:
    languages = sorted({language for spool in spools for language in spool.languages})
    budget, samples = min(_BYTES_PER_LANGUAGE, _BYTES_IN_ALL / len(languages)), {}
    for language in languages:
        own = [spool for spool in spools if language in spool.languages]
        size = sum(sum(spool.block_sizes) / len(spool.languages) for spool in own)
        step = max(1, math.ceil(size / budget))
        lines = chain.from_iterable(spool.column(language, step) for spool in own)
        samples[language] = Sample(list(dict.fromkeys(lines)), step)
    return samples


def balanced(samples: Mapping[str, Sample]) -> Iterator[str]:
    """A small language's lines are repeated, so that languages weigh as the square roots of their
    sizes. Without that, a small language would be spelled out letter by letter.
    """
    largest = max(len(sample.lines) for sample in samples.values())
    for lines in filter(None, (sample.lines for sample in samples.values())):
        for _ in range(round(math.sqrt(largest / len(lines)))):
            yield from lines


def choose_size(parallel: Mapping[str, Sample], all_text: Mapping[str, Sample]) -> tuple[int, str]:
    """A vocabulary's size, and the reason for it.

    Words grow in number about as the square root of the text, and only languages of one script
    share them. Each counts as its script's median language, since a large hub does not help to
    learn the others' pieces. Words that recur are best kept whole, as --lexical-init then starts
    the model with their translations. Where many are new, it must learn to spell them.
    """
    rare = statistics.median(all_text[code].rare_share for code in parallel)
    per_root, most_text = (np.interp(rare, _RARE_SHARES, x) for x in (_PIECES_PER_ROOT, _MOST_TEXT))
    scripts = defaultdict(list)
    for code, sample in parallel.items():
        scripts[sample.script].append(min(all_text[code].characters, most_text * sample.characters))
    roots = sum(math.sqrt(len(own) * statistics.median(own)) for own in scripts.values())
    alphabet = len(set(chain.from_iterable("".join(each.lines) for each in all_text.values())))
    most = _AMPLE_SIZE * math.sqrt(max(1, len(all_text) / _FEW_LANGUAGES))
    size = min(_FIXED_PIECES + alphabet + per_root * roots, most, MAX_SIZE)
    median = statistics.median(sample.characters for sample in parallel.values())
    return 100 * math.ceil(size / 100), (
        f"{len(parallel):,} languages with a median of {median:,.0f} characters of parallel text, "
        f"in {len(scripts)} script{'s' * (len(scripts) > 1)} with {alphabet:,} symbols"
        f", where {rare:.0%} of words occur once"
    )


def train_segmenter(lines: Iterable[str], size: int) -> Segmenter:
    """Learn `size` BPE pieces, or as many as the text has. The same text gives the same model."""
    words = Counter(chain.from_iterable(unicodedata.normalize("NFC", x).split(" ") for x in lines))
    _split_words(words, _WORD_BREAK)
    _drop_rare_characters(words, int((size - _FIXED_PIECES) * _MAX_CHARACTER_SHARE))
    if not words:
        raise MnmtError("There is too little text to learn a vocabulary from.")
    model = io.BytesIO()
    SentencePieceTrainer.train(
        # BPE needs only each word's count, which is far less to process than the text.
        sentence_iterator=(f"{word}\t{count}" for word, count in sorted(words.items())),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        bos_id=BOS,
        pad_id=PAD,
        eos_id=EOS,
        unk_id=UNK,
        num_threads=1,  # The model records this number, and must not depend on the machine.
        minloglevel=2,
    )
    segmenter = Segmenter(model.getvalue())
    if len(segmenter) < size:
        logger.info(
            f"note: the text gives only {len(segmenter):,} of the {size:,} pieces asked for."
        )
    return segmenter


def _drop_rare_characters(words: Counter[str], room: int) -> None:
    """sentencepiece fails if the text has more distinct characters than there are pieces."""
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for character in word:
            counts[character] += count
    ranked = sorted(counts, key=lambda character: (-counts[character], character))
    common = sum(count >= _MIN_CHARACTER_COUNT for count in counts.values())
    if rare := "".join(ranked[min(room, common or room) :]):
        _split_words(words, re.compile(f"[{re.escape(rare)}]"))


def _split_words(words: Counter[str], separator: re.Pattern[str]) -> None:
    for word in [x for x in words if not 0 < len(x) <= _MAX_WORD_LENGTH or separator.search(x)]:
        count = words.pop(word)
        for part in separator.split(word):
            for start in range(0, len(part), _MAX_WORD_LENGTH):
                words[part[start : start + _MAX_WORD_LENGTH]] += count


def is_lossless(segmenter: Segmenter) -> bool:
    return segmenter.decode(segmenter.encode([_PROBE])[0]) == _PROBE


class BlockEncoder:
    """Segments each word once and remembers it, since most words of real text recur."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, shared = vocabulary, vocabulary.shared
        # The empty word lies between two spaces. The newline stands for the end of a line.
        self._marks = {"": _packed([shared.ids.get(SPACE_MARK, UNK)]), "\n": _packed([EOS])}
        self._words = dict(self._marks)
        # Whether the segmenter gives a line the ids of its words, one after the other.
        self._goes_by_word = (
            SPACE_MARK in shared.ids
            and not any(SPACE_MARK in piece[1:] for piece in shared.pieces)
            and self._by_word([_PROBE]).ids.tolist() == shared.encode([_PROBE])[0]
        )

    def __call__(self, block: TextBlock) -> PackedBlock:
        if self._goes_by_word and self._vocabulary.added.keys().isdisjoint(block.languages):
            return self._by_word(block.text.split("\n"))
        columns = [
            self._vocabulary.of(language).encode(lines)
            for language, lines in zip(block.languages, block.columns(), strict=True)
        ]
        return PackedBlock.of([cell for row in zip(*columns, strict=True) for cell in row])

    def _by_word(self, lines: list[str]) -> PackedBlock:
        words = " ".join([f"{line} \n" if line else "\n" for line in lines]).split(" ")
        if len(self._words) > _MAX_WORDS:
            self._words = dict(self._marks)
        new = list(set(words).difference(self._words))
        self._words.update(zip(new, map(_packed, self._vocabulary.shared.encode(new)), strict=True))
        ids = np.frombuffer(b"".join(map(self._words.__getitem__, words)), _ID_TYPE)
        is_end = ids == EOS
        return PackedBlock(ids[~is_end], np.diff(np.flatnonzero(is_end), prepend=-1) - 1)


def _packed(ids: list[int]) -> bytes:
    return array(_ID_TYPE, ids).tobytes()
