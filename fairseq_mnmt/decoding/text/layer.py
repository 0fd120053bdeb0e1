"""Lines of real text to their translations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from fairseq_mnmt.data.vocabulary import Segmenter
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.route import Route, Translation
from fairseq_mnmt.decoding.text.alignment import Worded, align
from fairseq_mnmt.decoding.text.assembly import assemble, worded
from fairseq_mnmt.decoding.text.casing import Recaser
from fairseq_mnmt.decoding.text.draft import Draft, check
from fairseq_mnmt.decoding.text.glossary import Glossary
from fairseq_mnmt.decoding.text.literals import Kind, find_literals
from fairseq_mnmt.decoding.text.sentence import Sentence
from fairseq_mnmt.decoding.text.sentences import Layout, lay_out
from fairseq_mnmt.decoding.text.words import word_spans

_LONGEST_SHOWN = 24  # pieces of a literal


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
    source, target = route.hops[0].source, route.hops[-1].target
    layouts = [lay_out(line, source) for line in lines]
    with route.decoder(route.hops[0], search.sampling) as decoder:
        segmenter = decoder.source
    recaser = Recaser(segmenter, source)
    sentences, numbers = [], []
    for number, layout in zip(line_numbers, layouts, strict=True):
        for passage in layout.sentences:
            sentences.append(_hiding_strange(Sentence.of(passage, recaser, glossary), segmenter))
            numbers.append(number)
    finished = _finish(route, _attempts(route, sentences, numbers, search))
    return [
        _line(layout, [next(finished) for _ in layout.sentences], route.hops[0].target, target)
        for layout in layouts
    ]


def _hiding_strange(sentence: Sentence, segmenter: Segmenter) -> Sentence:
    """No model copies characters that it has never seen, and few copy a long address."""
    if not sentence.literals:
        return sentence
    rows = enumerate(segmenter.encode(each.text for each in sentence.literals))
    return sentence.hiding(
        index
        for index, ids in rows
        if len(ids) > _LONGEST_SHOWN or not segmenter.unknown.isdisjoint(ids)
    )


def _attempts(
    route: Route, sentences: Sequence[Sentence], numbers: Sequence[int], search: Search
) -> list[_Attempt]:
    """The model gets to place the literals. Then it is tried without those it failed, or any."""
    attempts: dict[int, _Attempt] = {}
    waiting, is_retry = dict(enumerate(sentences)), False
    while waiting:
        texts = [sentence.shown for sentence in waiting.values()]
        results = route.translate(texts, search, [numbers[key] for key in waiting])
        tried, waiting = waiting, {}
        for (key, sentence), found in zip(tried.items(), results, strict=True):
            attempts[key] = _Attempt(sentence, found, drafts := _drafts(sentence, found))
            literals = sentence.literals
            if wrong := {i for x in drafts for i in x.wrong if literals[i].kind != Kind.TERM}:
                waiting[key] = sentence.hiding(range(len(literals)) if is_retry else wrong)
        is_retry = True
    return list(attempts.values())


def _drafts(sentence: Sentence, found: Sequence[Translation]) -> list[Draft]:
    if sentence.literals or sentence.is_in_capitals or any(find_literals(x.text) for x in found):
        return [check(each.text, sentence.literals, sentence.hidden) for each in found]
    return []


def _finish(route: Route, attempts: Sequence[_Attempt]) -> Iterator[list[Translation]]:
    """Each sentence's translations, with all their literals in place."""
    chains = [
        _chain(sentence, translation, draft)
        for sentence, found, drafts in attempts
        for translation, draft in zip(found, drafts, strict=False)
        if sentence.hidden or draft.wrong
    ]
    alignments, language = iter(align(route, chains)), route.hops[-1].target
    for sentence, found, drafts in attempts:
        for rank, draft in enumerate(drafts):
            links = next(alignments) if sentence.hidden or draft.wrong else None
            # An output of nothing but made-up literals must not look like a lost line.
            text = assemble(sentence, draft, links, language) or sentence.text
            found[rank] = replace(found[rank], text=text)
        yield found


def _chain(sentence: Sentence, translation: Translation, draft: Draft) -> list[Worded]:
    pivot = translation.pivot_text
    middle = [] if pivot is None else [Worded(pivot, word_spans(pivot) or [(0, 0)])]
    return [Worded(sentence.shown, sentence.words), *middle, worded(draft)]


def _line(
    layout: Layout, sentences: Sequence[list[Translation]], pivot: str, target: str
) -> list[Translation]:
    if layout.gaps == ["", ""]:
        return sentences[0]
    translations = []
    for rank in zip(*sentences, strict=False):
        pivots = [each.pivot_text for each in rank if each.pivot_text is not None]
        translations.append(
            Translation(
                layout.join([each.text for each in rank], target),
                fmean(each.score for each in rank),
                layout.join(pivots, pivot) if pivots else None,
                [piece for each in rank for piece in each.pieces],
                is_cut=any(each.is_cut for each in rank),
            )
        )
    return translations or [Translation(layout.gaps[0], 0.0)]
