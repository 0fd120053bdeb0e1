"""Lines to their translations as they are: in one hop, or in several through pivots."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from statistics import fmean

from fairseq_mnmt.data.vocabulary import EOS, UNK, Segmenter
from fairseq_mnmt.decoding.devices import use_device
from fairseq_mnmt.decoding.drafting import NO_PROBABILITIES, drafting
from fairseq_mnmt.decoding.model import Model
from fairseq_mnmt.decoding.options import BEAM, POSITIONS, LengthPenalty, Search
from fairseq_mnmt.decoding.search import MAX_PIECES, Decoder, Hypothesis, Pair, Source, search_all
from fairseq_mnmt.decoding.text.sentences import sentence_ends, spaces_sentences
from fairseq_mnmt.errors import MnmtError, reporting_os_errors
from fairseq_mnmt.languages import Direction

logger = logging.getLogger(__name__)

# The log-probability of a piece that the model never emits, as under --restrict-output. It is far
# below what label smoothing leaves any other piece, yet lets such lines be ranked and averaged.
_NEVER_SAID = -20.0
# A longer line is never encoded whole: NFC takes time by the square of a run of combining marks.
MAX_CHARACTERS = 32 * MAX_PIECES
# A word four times running, or a phrase three times.
_REPEATS = re.compile(r"(.{3,11}?)\1{3}|(.{12,100}?)\2{2}")
_LONGEST_REPEAT = 3  # pieces, where a line is searched again because it loops

Found = list[tuple[str, Hypothesis]]  # with its text, best first


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # the natural log of its probability, divided by the length penalty
    pivots: Sequence[str] = ()  # its text in each language on the way
    pieces: Sequence[str] = field(default=(), repr=False)
    piece_scores: Sequence[float] = field(default=(), repr=False)
    is_cut: bool = field(default=False, repr=False)  # short, by the limit on an output's length

    @property
    def pivot_text(self) -> str | None:
        """What it was translated from, if it went through a pivot."""
        return self.pivots[-1] if self.pivots else None


@dataclass(frozen=True)
class Route:
    model: Model
    hops: Sequence[Direction]

    @classmethod
    def find(cls, model: Model, source: str, target: str, pivot: str | None = None) -> "Route":
        """The route that a user's codes spell, if the model can take it. Commas part pivots."""
        direction = model.card.direction(source, target)
        if pivot is None:
            is_direct = direction in model.directions or direction not in model.routes
            return cls(model, [model.require(direction)] if is_direct else model.routes[direction])
        pivots = [model.card.direction(source, code.strip()).target for code in pivot.split(",")]
        if len({*pivots} - {*direction}) < len(pivots):
            raise MnmtError(
                f"--pivot-lang {','.join(pivots)} must differ from the source and the target, and "
                "name no language twice. Leave it out to translate directly."
            )
        hops = pairwise([direction.source, *pivots, direction.target])
        return cls(model, [model.require(Direction(*hop)) for hop in hops])

    @property
    def direction(self) -> Direction:
        return Direction(self.hops[0].source, self.hops[-1].target)

    @property
    def pivots(self) -> list[str]:
        return [hop.target for hop in self.hops[:-1]]

    def search_of(self, hop: Direction, search: Search) -> Search:
        return search.following(self.model.card.searches.get(str(hop)))

    @contextmanager
    def decoder(self, hop: Direction, search: Search | None = None) -> Iterator[Decoder]:
        """A hop's decoder for a search, or else for scoring. Its faults become readable errors."""
        use_device(self.model.engine.device)
        with self.model.engine.reporting_faults(), reporting_os_errors():
            model, search = self.model, search and self.search_of(hop, search)
            if search and search.search != BEAM:
                reviser = partial(model.decoder, hop, search.sampling, revises=True)
                network = reviser if model.can_revise(hop) else None
                yield drafting(search.search, model.dictionary, hop, model.segmenters, network)
            else:
                yield model.decoder(hop, bool(search and search.sampling))

    def translate(
        self, lines: Sequence[str], search: Search, numbers: Sequence[int]
    ) -> list[list[Translation]]:
        """Each line's best translations. Its number is for warnings, and seeds its samples."""

        def take(hop: Direction, lines: Sequence[str], search: Search) -> list[list[Translation]]:
            with self.decoder(hop, search := self.search_of(hop, search)) as decoder:
                encoded = decoder.source.encode(line[:MAX_CHARACTERS] for line in lines)
                return translate_encoded(decoder, hop, lines, encoded, search, numbers)

        if len(self.hops) == 1:
            return take(self.hops[0], lines, search)
        only_best = replace(search, nbest=1, piece_scores=False)
        before = replace(self, hops=self.hops[:-1]).translate(lines, only_best, numbers)
        outputs = take(self.hops[-1], [pivot.text for (pivot,) in before], search)
        return [
            [
                replace(x, pivots=(*pivot.pivots, pivot.text), is_cut=x.is_cut or pivot.is_cut)
                for x in found
            ]
            for (pivot,), found in zip(before, outputs, strict=True)
        ]

    def score(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        search: LengthPenalty,
        first_line: int = 1,
    ) -> list[Translation]:
        """Each target, with its score as a translation of its source."""
        if not self.model.is_network:
            raise MnmtError(NO_PROBABILITIES)
        first, *later = self.hops
        if later:
            raise MnmtError(
                f"Only one hop can be scored, and this goes through {first.target}. "
                f"Score {first} and {later[0]} apart."
            )
        with self.decoder(first) as decoder:
            return _score(decoder, sources, targets, search, first_line)


def translate_encoded(
    decoder: Decoder,
    direction: Direction,
    lines: Sequence[str],
    encoded: Sequence[list[int]],
    search: Search,
    numbers: Sequence[int],
) -> list[list[Translation]]:
    """Each line's best translations. A blank line has one, which is empty."""
    sources = [
        [Source(row, number - search.counts_from if search.sampling else 0) for row in rows]
        for number, rows in zip(
            numbers, _rows(decoder.source, direction, lines, encoded, numbers), strict=True
        )
    ]
    found = _search(decoder, (source for line in sources for source in line), search)
    # A model can say nothing but spaces, which would look like a lost line.
    if blank := [source for source, best in found.items() if not best[0][0].strip()]:
        found |= _search(decoder, blank, replace(search, banned=_spaces(decoder.target)))
    if search.mends_loops and not search.no_repeat_ngram_size and search.search == BEAM:
        # A ban on all lines would also forbid what a language or a source repeats by right.
        looping = [
            x for x, best in found.items() if _runs_on(best[0], decoder.source.decode(x.ids))
        ]
        found |= _search(decoder, looping, replace(search, no_repeat_ngram_size=_LONGEST_REPEAT))
    return [
        _assemble([found[source] for source in line], decoder.target, direction.target)
        for line in sources
    ]


def _runs_on(found: tuple[str, Hypothesis], source: str) -> bool:
    return (found[1].ids[-1] != EOS or loops(found[0])) and not loops(source)


def loops(text: str) -> bool:
    text = f"{text.casefold()} "
    starts = range(len(text) - 8)
    # The pattern is slow, and whatever it finds has nine characters that come twice.
    if len(text) < 1000 and len({text[start : start + 9] for start in starts}) == len(starts):
        return False
    return any(any(map(str.isalpha, run[0])) for run in _REPEATS.finditer(text))


def _rows(
    segmenter: Segmenter,
    direction: Direction,
    lines: Sequence[str],
    encoded: Sequence[list[int]],
    numbers: Sequence[int],
) -> list[list[tuple[int, ...]]]:
    """What to translate for each line: nothing, all of it, or its parts."""
    sources = []
    for number, line, ids in zip(numbers, lines, encoded, strict=True):
        rows = [ids] if line.strip() else []
        if rows and (len(ids) > MAX_PIECES or len(line) > MAX_CHARACTERS):
            rows = split_line(line, direction.source, segmenter)
            logger.warning(
                f"warning: line {number} has more than {MAX_PIECES} pieces in "
                f"{direction.source}, so it is translated in parts"
            )
        # A user's own sentencepiece model may normalise a line away.
        sources.append([tuple(row or [UNK]) for row in rows])
    return sources


def split_line(line: str, language: str, segmenter: Segmenter) -> list[list[int]]:
    """The ids of each sentence. One that is still too long is halved, at a space if it has any."""
    bounds = pairwise([0, *sentence_ends(line, language), len(line)])
    return [ids for start, end in bounds for ids in _halves(line[start:end], segmenter)]


def _halves(text: str, segmenter: Segmenter) -> Iterator[list[int]]:
    if not (text := text.strip()):
        return
    (ids,) = segmenter.encode([text])
    if len(ids) <= MAX_PIECES:
        yield ids
        return
    middle = len(text) // 2
    space = text.find(" ", middle, middle + middle // 2)
    cut = middle if space < 0 else space
    yield from _halves(text[:cut], segmenter)
    yield from _halves(text[cut:], segmenter)


def join_parts(texts: Sequence[str], language: str) -> str:
    if len(texts) == 1:
        return texts[0]
    return (" " if spaces_sentences(language) else "").join(texts)


def _search(decoder: Decoder, sources: Iterable[Source], search: Search) -> dict[Source, Found]:
    asked = replace(search, nbest=search.width) if search.wu_penalty else search
    found = {}
    for source, hypotheses in search_all(decoder, sources, asked).items():
        if not hypotheses:
            raise MnmtError(
                "The model gives no output a finite score, so its training has probably diverged. "
                "Use an earlier checkpoint. In float16 it may only overflow: try another "
                "--precision."
            )
        if search.wu_penalty:
            hypotheses = [each.with_wu_penalty(search.penalty) for each in hypotheses]
        if search.wu_penalty and not search.sampling:
            hypotheses = sorted(hypotheses, key=lambda each: -each.score)[: search.nbest]
        found[source] = [(decoder.target.decode(each.ids), each) for each in hypotheses]
    return found


def _spaces(segmenter: Segmenter) -> tuple[int, ...]:
    return tuple(i for i in range(UNK + 1, len(segmenter)) if not segmenter.decode([i]).strip())


def _assemble(found: Sequence[Found], segmenter: Segmenter, language: str) -> list[Translation]:
    """A line's nth best translation joins the nth best of each of its parts."""
    translations = []
    for rank in zip(*found, strict=False):
        texts, hypotheses = zip(*rank, strict=True)
        translations.append(
            Translation(
                join_parts(texts, language),
                fmean(each.score for each in hypotheses),
                pieces=[segmenter.pieces[i] for each in hypotheses for i in each.ids if i != EOS],
                piece_scores=[score for each in hypotheses for score in each.piece_scores],
                is_cut=any(each.ids[-1] != EOS for each in hypotheses),
            )
        )
    return translations or [Translation("", 0.0)]


def _score(
    decoder: Decoder,
    sources: Sequence[str],
    targets: Sequence[str],
    search: LengthPenalty,
    first_line: int,
) -> list[Translation]:
    """Each target, with the score that a search would give it."""
    pairs = []
    for number, (source, target) in enumerate(zip(sources, targets, strict=True), first_line):
        if len(source) > MAX_CHARACTERS or len(target) > MAX_CHARACTERS:
            raise _too_long(number, max(len(source), len(target)), "characters", MAX_CHARACTERS)
        pairs.append(Pair(*decoder.source.encode([source]), *decoder.target.encode([target])))
        if (length := max(map(len, pairs[-1]))) >= POSITIONS:
            raise _too_long(number, length, "pieces", POSITIONS - 1)
    scored = []
    rows = zip(sources, targets, pairs, log_probabilities(decoder, pairs), strict=True)
    for source, target, pair, steps in rows:
        if not source.strip():  # It is never translated, and always gives a blank.
            steps = [_NEVER_SAID if target.strip() else 0.0] * len(steps)
        score = sum(steps) / len(steps) ** search.penalty
        hypothesis = Hypothesis([*pair.target, EOS], score)
        if search.wu_penalty:
            hypothesis = hypothesis.with_wu_penalty(search.penalty)
        pieces = [decoder.target.pieces[index] for index in pair.target]
        scored.append(Translation(target, hypothesis.score, pieces=pieces, piece_scores=steps))
    return scored


def _too_long(number: int, length: int, unit: str, most: int) -> MnmtError:
    return MnmtError(
        f"Line {number} has {length:,} {unit}, and a line to score may have {most:,}. Split it "
        "into sentences."
    )


def log_probabilities(decoder: Decoder, pairs: Sequence[Pair]) -> list[list[float]]:
    """Of each target's ids, and of EOS."""
    return [
        [
            step if index in decoder.emittable else _NEVER_SAID
            for index, step in zip([*pair.target, EOS], steps, strict=True)
        ]
        for pair, steps in zip(pairs, decoder.score(emittable_pairs(decoder, pairs)), strict=True)
    ]


def emittable_pairs(decoder: Decoder, pairs: Iterable[Pair]) -> list[Pair]:
    """With a stand-in for each id that is never emitted, for which CTranslate2 has no embedding."""
    emittable = decoder.emittable
    stand_in = max(emittable)
    return [
        Pair(source or [UNK], [index if index in emittable else stand_in for index in target])
        for source, target in pairs
    ]
