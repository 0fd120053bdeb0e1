"""SRT and WebVTT. A library reads the cues, and their text is replaced where it stands."""

import html
import re
from collections.abc import Callable, Iterable, Iterator

import srt
import turbohtml
import webvtt.vtt

from fairseq_mnmt.decoding.documents.pieces import Job, Piece, Role, line_at, lines_of, written

_TIMES = re.compile(r"\s*+\d++[,.:，．。：][\d,.:，．。：]++\s*+-[ -] *+>")
_MARK = re.compile(
    r"""( <(?P<slash>/?)(?P<name>[a-z]++|\d\d:)[^<>\n]*+>  # <i>, <c.loud>, <v Ana>, or a time
        | \{(?:\\|[a-z]:)[^{}\n]*+\}                        # {\an8}
        | (?P<turn> (?:\A|\n) (?=(?:<[^<>\n]*+>|\{[^{}\n]*+\})*+[-–—]) )  # another speaker
        )""",
    re.VERBOSE | re.IGNORECASE,
)
# srt takes time by the square of such a run.
_LONG_RUN = re.compile(r"(?<!\s)\s{1000}|(?<!\d)\d{100}")
# SRT has no escapes, so what a player would obey becomes a sign that looks like it.
_OBEYED = re.compile(r"<(?=/?[A-Za-z]|\d\d:)|\{(?=\\|[A-Za-z]:)|-[ -] *>")


def rewrite_srt(text: str, job: Job) -> str:
    if found := _LONG_RUN.search(text):
        problem = "a run of 1,000 spaces or 100 digits is no subtitle."
        raise job.error(problem, line_at(text, found.start()))
    try:
        cues = [each.content for each in srt.parse(re.sub(r"\r\n?", "\n", text))]
    except srt.SRTParseError as error:
        raise job.error("this is no SRT cue.", line_at(text, error.expected_start)) from None
    except (srt.TimestampParseError, OverflowError):
        raise job.error("a cue has an impossible time.") from None

    def escape(new: str) -> str:
        return _OBEYED.sub(lambda x: {"<": "‹", "{": "("}.get(x[0], "→"), new)

    return _with_cues(text, cues, job, str, escape)


def rewrite_vtt(text: str, job: Job) -> str:
    try:
        captions = webvtt.vtt.parse([line.rstrip("\r\n") for line in lines_of(text)]).captions
    except webvtt.errors.MalformedFileError:
        raise job.error("a WebVTT file starts with WEBVTT.", 1) from None

    def escape(new: str) -> str:
        return html.escape(new, quote=False).replace("{\\", "(\\")

    cues = [each.raw_text for each in captions]
    return _with_cues(text, cues, job, turbohtml.unescape, escape)


def _with_cues(
    text: str,
    cues: Iterable[str],
    job: Job,
    read: Callable[[str], str],
    escape: Callable[[str], str],
) -> str:
    """A cue's text follows its times. Times that the library passed over are malformed."""
    lines, waiting, index = lines_of(text), map(str.rstrip, cues), 0
    while index < len(lines):
        index += 1
        if not _TIMES.match(lines[index - 1]):
            continue
        cue = next(waiting, None)
        own = lines[index : index + len(lines_of(cue or ""))]
        if cue is None or "".join(own).split() != cue.split() or any(map(_TIMES.match, own)):
            raise job.error("this cue is malformed, or the next is.", index)
        pieces = list(job.translated(_pieces(cue, read)))
        if any(each.source is None for each in pieces):
            new = _wrapped(written(pieces, escape), len(own))
            end = own[-1][len(own[-1].rstrip()) :]
            lines[index : index + len(own)] = [new + end, *[""] * (len(own) - 1)]
        index += len(own)
    return "".join(lines)


def _pieces(cue: str, read: Callable[[str], str]) -> Iterator[Piece]:
    done = 0
    for mark in _MARK.finditer(cue):
        yield Piece(Role.TEXT, cue[done : mark.start()], read(cue[done : mark.start()]))
        name, done = (mark["name"] or "").lower(), mark.end()
        role = Role.CLOSE if mark["slash"] else Role.OPEN if name.isalpha() else Role.POINT
        yield Piece(Role.BREAK if mark["turn"] is not None or name == "v" else role, mark[0], name)
    yield Piece(Role.TEXT, cue[done:], read(cue[done:]))


def _wrapped(cue: str, count: int) -> str:
    """Into as many lines as it had, of about equal length. A line for each speaker stays so."""
    if "\n" in cue:
        return cue
    shown = _MARK.sub(lambda mark: "\0" * len(mark[0]), cue)
    lines, left, length, start = [], len(shown.replace("\0", "")), 0, 0
    for word in re.finditer(r"(?:^| )[^ ]*", shown):
        size = len(word[0].replace("\0", ""))
        is_cut = length and word[0][1:].lstrip("\0")[:1].isalpha()
        if is_cut and count > 1 and length + size / 2 >= left / count:
            lines.append(cue[start : word.start()])
            start, left, length, count = word.start() + 1, left - length, 0, count - 1
        length += size
    return "\n".join([*lines, cue[start:]])
