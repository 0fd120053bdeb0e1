"""A sentence's final text, from the model's words and the literals."""

from collections.abc import Sequence

import numpy as np
import regex

from fairseq_mnmt.decoding.text.alignment import Worded
from fairseq_mnmt.decoding.text.casing import in_capitals
from fairseq_mnmt.decoding.text.draft import Draft, is_faithful
from fairseq_mnmt.decoding.text.literals import Kind, Literal
from fairseq_mnmt.decoding.text.placement import Slot, Word, find_slots, put_terms
from fairseq_mnmt.decoding.text.sentence import Sentence, words_around
from fairseq_mnmt.decoding.text.words import is_in_spaced_word, is_stop, is_unspaced

_LEADS_A_WORD = regex.compile(r"[\p{Ps}\p{Pi}'’¿¡/-]")
_IS_HARMLESS = regex.compile(r"[&_~]?(?:[\p{L}\p{M}]|&#?\w+;|\\u\w{4})+|[,;!?.]").fullmatch


def worded(draft: Draft) -> Worded:
    wholes = [(each.start, each.end) for each in draft.placed.values()]
    return Worded(draft.text, words_around(draft.text, wholes))


def assemble(sentence: Sentence, draft: Draft, links: np.ndarray | None, language: str) -> str:
    """`links` aligns the draft's words with the sentence's, if anything is still to be placed."""
    words, slots = _words(draft), []
    if links is not None:
        words, links = put_terms(sentence, sorted(draft.wrong), words, links)
        slots = find_slots(sentence, words, links)
    if sentence.is_in_capitals:
        words = [x if x.literal else x._replace(text=in_capitals(x.text, language)) for x in words]
    words = [x if x.literal else x._replace(text=x.text.translate(sentence.escapes)) for x in words]
    if sentence.accelerator:
        words = _with_accelerator(words, *sentence.accelerator)
    words = _with_hidden(sentence, words, slots)
    text = "".join(word.gap + word.text for word in words).strip()
    if is_faithful(text, [word.literal for word in words if word.literal]):
        return text
    # The model's marks have run together with a literal, or into a new one.
    return " ".join(word.text for word in words if word.literal or _IS_HARMLESS(word.text))


def _words(draft: Draft) -> list[Word]:
    literals = {each.start: each for each in draft.placed.values()}
    words, position = [], 0
    for start, end in worded(draft).words:
        words.append(Word(draft.text[position:start], draft.text[start:end], literals.get(start)))
        position = end
    return words


def _with_accelerator(words: list[Word], mark: str, key: str) -> list[Word]:
    """On a word that starts with the same key, or else the first. Chinese puts it after: "(&O)"."""
    free = [n for n, word in enumerate(words) if not word.literal and word.text[0].isalpha()]
    typed = [n for n in free if not is_unspaced(words[n].text)]
    if not typed:
        end, text = free[-1] + 1 if free else len(words), f"({mark}{key.upper()})"
        return [*words[:end], Word("", text, Literal(Kind.PLACEHOLDER, 0, 0, text)), *words[end:]]
    chosen = next((n for n in typed if words[n].text[0].lower() == key.lower()), typed[0])
    return [x._replace(text=mark + x.text) if n == chosen else x for n, x in enumerate(words)]


def _with_hidden(sentence: Sentence, words: Sequence[Word], slots: Sequence[Slot]) -> list[Word]:
    if (
        slots
        and slots[-1].cut == len(words) > 1
        and words[-1].text == "."
        and not is_stop(sentence.shown[-1])
    ):
        # The model has ended a sentence that goes on with a literal.
        words, slots = words[:-1], [x._replace(cut=min(x.cut, len(words) - 1)) for x in slots]
    result: list[Word] = []
    waiting = list(reversed(slots))
    for cut, word in enumerate([*words, Word("", "")]):
        previous = None
        while waiting and waiting[-1].cut == cut:
            index = waiting.pop().literal
            literal, (is_tight, _) = sentence.literals[index], sentence.is_tight(index)
            left = result[-1].text if result else ""
            if previous is not None:
                gap = "" if _touch(sentence, previous, index) else " "
            elif literal.closes or (is_tight and not literal.opens):
                gap = ""
            else:
                gap = word.gap or " " * _needs_space_after(left)
            result.append(Word(gap, sentence.with_brackets(index).text, literal))
            previous = index
        if previous is not None:
            word = word._replace(gap=_gap_after(sentence, previous, word))
        result.append(word)
    return result


def _touch(sentence: Sentence, first: int, second: int) -> bool:
    """Whether no space goes between two hidden literals that come out side by side."""
    one, other = sentence.with_brackets(first), sentence.with_brackets(second)
    if second == first + 1 and not sentence.text[one.end : other.start].strip():
        return one.end == other.start
    return one.opens or other.closes


def _needs_space_after(text: str) -> bool:
    return bool(text) and not is_unspaced(text[-1]) and not _LEADS_A_WORD.match(text[-1])


def _gap_after(sentence: Sentence, index: int, word: Word) -> str:
    literal, (_, is_tight) = sentence.literals[index], sentence.is_tight(index)
    if literal.opens or (is_tight and not literal.closes):
        return ""
    ends_at_a_space = literal.kind in (Kind.ADDRESS, Kind.IDENTIFIER) and word.text[:1].isalpha()
    is_word = is_in_spaced_word(word.text) or (word.literal and not literal.closes)
    return word.gap or " " * bool(ends_at_a_space or is_word)
