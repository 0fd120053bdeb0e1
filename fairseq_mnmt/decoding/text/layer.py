"""Lines of real text to their translations."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from fairseq_mnmt.data.vocabulary import Segmenter
from fairseq_mnmt.decoding.drafting import DictionaryDecoder
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.route import Route, Translation
from fairseq_mnmt.decoding.text.alignment import Tokenized, align
from fairseq_mnmt.decoding.text.glossary import Glossary
from fairseq_mnmt.decoding.text.literals import Kind, between, find_literals, unread_words
from fairseq_mnmt.decoding.text.masking import Draft, Sentence, check, with_target_numbers
from fairseq_mnmt.decoding.text.placement import assemble, tokenized
from fairseq_mnmt.decoding.text.sentences import MAX_SENTENCE, Excerpt, join_line, split_line
from fairseq_mnmt.decoding.text.words import Recaser, word_spans
from fairseq_mnmt.languages import Direction

logger = logging.getLogger(__name__)

# Few models copy a longer literal, or more of them, and each try costs a translation.
_LONGEST_SHOWN, _MOST_SHOWN = 24, 20  # pieces of one, and literals of a sentence
_NEVER_SHOWN = (Kind.UNREAD, Kind.OPENER, Kind.CLOSER)


class _Attempt(NamedTuple):
    sentence: Sentence
    found: list[Translation]
    drafts: list[Draft]  # one for each of those, or none if they need no change


def translate_text(
    route: Route,
    lines: Sequence[str],
    search: Search,
    line_numbers: Sequence[int],
    glossary: Glossary | None,
) -> list[list[Translation]]:
    """Each line's best translations. The nth joins the nth best of each of its sentences."""
    direction = route.direction
    with route.decoder(route.hops[0], search) as decoder:
        segmenter = decoder.source
    reads_any_case = isinstance(decoder, DictionaryDecoder)
    recaser = None if reads_any_case else Recaser(segmenter, direction.source)
    unread = unread_words(segmenter)
    sentences, numbers, gaps = [], [], []
    for number, line in zip(line_numbers, lines, strict=True):
        excerpts = split_line(line, find_literals(line, direction.source, unread), direction.source)
        if any(map(_is_unread, excerpts[::2])):
            logger.warning(
                f"warning: line {number} has a sentence in a script that the model has never read, "
                "so it is copied"
            )
        gaps.append([_copied(each, direction) for each in excerpts[::2]])
        for each in excerpts[1::2]:
            sentence = Sentence.of(each, direction, recaser, glossary)
            sentences.append(_hiding_strange(sentence, segmenter))
            numbers.append(number)
    tried = sentences if search.sampling else _hiding_uncopied(route, sentences, numbers, search)
    finished = _finish(route, _attempts(route, tried, numbers, search), search)
    return [
        _line(each, [next(finished) for _ in each[1:]], route.pivots, direction.target)
        for each in gaps
    ]


def _is_unread(gap: Excerpt) -> bool:
    return any(each.kind == Kind.UNREAD for each in gap.literals)


def _copied(gap: Excerpt, direction: Direction) -> str:
    if not gap.literals or _is_unread(gap):
        return gap.text
    texts = [each.text for each in with_target_numbers(*gap, direction)]
    return "".join(map(str.__add__, between(*gap), [*texts, ""]))


def _hiding_strange(sentence: Sentence, segmenter: Segmenter) -> Sentence:
    """No model copies characters that it has never seen, and few copy a long address."""
    if not (literals := sentence.literals):
        return sentence
    rows = segmenter.encode(sentence.text[x.start : x.end][:MAX_SENTENCE] for x in literals)
    return sentence.hiding(
        index
        for index, (literal, ids) in enumerate(zip(literals, rows, strict=True))
        if literal.kind in _NEVER_SHOWN
        or literal.is_escape
        or len(literals) > _MOST_SHOWN
        or len(ids) > _LONGEST_SHOWN
        or not segmenter.unknown.isdisjoint(ids)
    )


def _hiding_uncopied(
    route: Route, sentences: Sequence[Sentence], numbers: Sequence[int], search: Search
) -> Sequence[Sentence]:
    """Trying a literal alone costs little, and spares translating its sentence twice."""
    alone = {
        (key, index): sentence.only(index)
        for key, sentence in enumerate(sentences)
        for index, literal in enumerate(sentence.literals)
        if literal.kind != Kind.TERM and index not in sentence.hidden
    }
    if not alone:
        return sentences
    texts, greedy = [x.text for x in alone.values()], Search(search=search.search, beam=1)
    results = route.translate(texts, greedy, [numbers[key] for key, _ in alone])
    kept = list(sentences)
    for (key, index), (found,) in zip(alone, results, strict=True):
        if check(found.text, alone[key, index].literals, route.direction.target).wrong:
            kept[key] = kept[key].hiding([index])
    return kept


def _attempts(
    route: Route, sentences: Sequence[Sentence], numbers: Sequence[int], search: Search
) -> list[_Attempt]:
    """The model gets to place the literals. Then it is tried without those it failed, or any."""
    attempts: dict[int, _Attempt] = {}
    waiting, is_retry, language = dict(enumerate(sentences)), False, route.hops[-1].target
    while waiting:
        texts = [sentence.shown for sentence in waiting.values()]
        results = route.translate(texts, search, [numbers[key] for key in waiting])
        tried, waiting = waiting, {}
        for (key, sentence), found in zip(tried.items(), results, strict=True):
            attempts[key] = _Attempt(sentence, found, drafts := _drafts(sentence, found, language))
            literals = sentence.literals
            if wrong := {i for x in drafts for i in x.wrong if literals[i].kind != Kind.TERM}:
                waiting[key] = sentence.hiding(range(len(literals)) if is_retry else wrong)
        is_retry = True
    return list(attempts.values())


def _drafts(sentence: Sentence, found: Sequence[Translation], language: str) -> list[Draft]:
    if not sentence.is_plain or any(find_literals(x.text) for x in found):
        return [check(each.text, sentence.literals, language, sentence.hidden) for each in found]
    return []


def _finish(
    route: Route, attempts: Sequence[_Attempt], search: Search
) -> Iterator[list[Translation]]:
    """Each sentence's translations, with all their literals in place."""
    chains = [
        _chain(sentence, translation, draft)
        for sentence, found, drafts in attempts
        for translation, draft in zip(found, drafts, strict=False)
        if sentence.hidden or draft.wrong
    ]
    alignments, language = iter(align(route, chains, search)), route.hops[-1].target
    for sentence, found, drafts in attempts:
        for rank, draft in enumerate(drafts):
            links = next(alignments) if sentence.hidden or draft.wrong else None
            # An output of nothing but made-up literals must not look like a lost line.
            text = assemble(sentence, draft, links, language) or sentence.text
            found[rank] = replace(found[rank], text=text)
        yield found


def _chain(sentence: Sentence, translation: Translation, draft: Draft) -> list[Tokenized]:
    middle = [Tokenized(pivot, word_spans(pivot) or [(0, 0)]) for pivot in translation.pivots]
    return [Tokenized(sentence.shown, sentence.words), *middle, tokenized(draft)]


def _line(
    gaps: list[str], sentences: Sequence[list[Translation]], pivots: Sequence[str], target: str
) -> list[Translation]:
    if gaps == ["", ""]:
        return sentences[0]
    translations = []
    for rank in zip(*sentences, strict=False):
        on_the_way = zip(pivots, *(each.pivots for each in rank), strict=True)
        translations.append(
            Translation(
                join_line(gaps, [each.text for each in rank], target),
                fmean(each.score for each in rank),
                tuple(join_line(gaps, texts, code) for code, *texts in on_the_way),
                [piece for each in rank for piece in each.pieces],
                is_cut=any(each.is_cut for each in rank),
            )
        )
    return translations or [Translation(gaps[0], 0.0)]
