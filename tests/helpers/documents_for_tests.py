"""Random documents of each format, and what another library reads in them."""

import io
import json
import re
import zipfile

import lxml.etree
import lxml.html
import polib
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fairseq_mnmt.decoding.documents import Document

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
PO_HEADER = (
    'msgid ""\nmsgstr ""\n"Language: de\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n'
    '"Plural-Forms: nplurals=2; plural=(n != 1);\\n"\n\n'
)


def translated(content, format, translate, target="de", **options):
    document = Document(content, format, target, **options)
    return document.write(map(translate, document.texts))


def shouted(line):
    """Capitals for all but marks and placeholders."""
    return re.sub(r"(</?\w+/?>|%\w|\{\w+\})|\w", lambda x: x[1] or x[0].upper(), line)


def docx(body, **others):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/media/image.png", b"\x89PNG")
        for name, content in {"document": f"<w:body>{body}</w:body>", **others}.items():
            part = f'<w:{name} xmlns:w="{WORD}">{content}</w:{name}>'
            archive.writestr(f"word/{name}.xml", f'<?xml version="1.0"?>\r\n{part}')
    return packed.getvalue()


def part_of(content, name="document"):
    return zipfile.ZipFile(io.BytesIO(content)).read(f"word/{name}.xml").decode()


def run(text, look=""):
    properties = f"<w:rPr>{look}</w:rPr>" if look else ""
    return f'<w:r>{properties}<w:t xml:space="preserve">{text}</w:t></w:r>'


def xliff(units, language=' target-language="de"'):
    return (
        "<?xml version='1.0'?>\n<xliff version='1.2' xmlns='urn:oasis:names:tc:xliff:document:1.2'>"
        f"<file source-language='en'{language}><body>{units}</body></file></xliff>"
    )


def _text(atoms, *frames):
    """Words and these atoms, inside these frames. Each stretch starts and ends with a word."""
    words = st.sampled_from(["dog", "Äpfel", "狗", "runs. Two", "it's", "a, b"])

    def stretch(parts):
        return st.tuples(words, st.lists(parts, max_size=3), words).map(
            lambda x: " ".join([x[0], *x[1], x[2]])
        )

    flat = words | st.sampled_from(atoms)
    return stretch(flat | _framed(stretch(flat), *frames) if frames else flat)


def _framed(texts, *frames):
    return st.builds(str.replace, st.sampled_from(frames), st.just("…"), texts)


def _several(parts, between=""):
    return st.lists(parts, min_size=1, max_size=4).map(between.join)


def _file(texts):
    """As Unix or Windows saves it."""
    return st.builds(
        lambda text, end, mark: (mark + text.replace("\n", end)).encode(),
        texts,
        st.sampled_from(["\n", "\r\n"]),
        st.sampled_from(["", "\ufeff"]),
    )


_html = _text(
    ["&amp;", "&lt;x1&gt;", "{1}", "\n  ", "<br>", "<img alt='a dog'>", "<code>x<i>y</i></code>"],
    *("<b>…</b>", "<A HREF='?a>b'>…</A>", "<span translate=no>…</span>"),
)
_markdown = _text(
    ["`a*b`", r"\*", "&amp;", "<https://a.example>", "![a dog](d.png)", "[ref]"],
    *("**…**", "_…_", "~~…~~", "[…](u 't')", "[…][ref]", "<u>…</u>"),
)
_message = _text(
    ["%s", "{name}", "\n", '"', "\\", "\u2028", "<b>x</b>"], "{n, plural, one {…} other {# more}}"
)
_cue = _text(["{\\an8}", "\nand", "\n- So"], "<i>…</i>", "<font color='red'>…</font>")
_unit = _text(["&amp;", "<x id='1'/>", "<ph id='2'>&lt;p></ph>"], "<g id='3'>…</g>")
_runs = _several(
    _framed(
        _text(["&amp;", "{1}"]),
        run("… "),
        run("… ", "<w:b/>"),
        f"<w:hyperlink w:anchor='a'>{run('…', '<w:i/>')}</w:hyperlink>",
        f"<w:bookmarkStart w:id='1'/>{run('…')}<w:bookmarkEnd w:id='1'/>",
        "<w:r><w:t>…</w:t><w:tab/><w:t>then</w:t></w:r>",
    )
)
DOCUMENTS = {
    "html": _file(
        _several(
            _framed(
                _html,
                "<p>…</p>\n",
                "<h1 title=Hi>\n …\n</h1>",
                "<pre>…</pre>",
                "<!-- c --><div>…</div>",
            )
        )
    ),
    "markdown": _file(
        _several(
            _framed(
                _markdown,
                *("…\nmore", "# …", "…\n===", "- …\n  more\n- item", "> …\\\n> more", "1. …"),
                *("```\n…\n```", "| … | b |\n|---|---|\n| c | d |", "<div>\nsome words\n</div>"),
            ),
            "\n\n",
        ).map(lambda text: f"{text}\n\n[ref]: /there\n")
    ),
    "json": _file(
        st.builds(
            json.dumps,
            st.dictionaries(
                st.sampled_from(["a", 'b": "', "é"]),
                _message | st.lists(_message | st.integers(), max_size=2),
            ),
            indent=st.sampled_from([None, 2]),
            ensure_ascii=st.booleans(),
        )
    ),
    "po": _file(
        _several(
            _framed(
                _message.map(polib.escape),
                '#: a.c:1\nmsgid "…"\nmsgstr ""\n',
                '#, c-format\nmsgctxt "c"\nmsgid "…"\nmsgstr ""\n',
                'msgid ""\n"…"\nmsgstr   "Da"\n',
                'msgid "…"\nmsgid_plural "…s"\nmsgstr[0] ""\nmsgstr[1] ""\n',
                '#~ msgid "…"\n#~ msgstr ""\n',
            ),
            "\n",
        ).map(PO_HEADER.__add__)
    ),
    "srt": _file(_several(_framed(_cue, "7\n00:00:01,000 --> 00:00:02,5 X1:3\n…\n"), "\n")),
    "vtt": _file(
        _several(
            _framed(_cue, "id\n00:01.000 --> 00:02.000 line:0\n<v Ana>… &amp; so\n", "NOTE …\n"),
            "\n",
        ).map("WEBVTT - a film\n\n".__add__)
    ),
    "xliff": _file(
        _several(
            _framed(
                _unit,
                "\n<trans-unit id='a'>\n  <source>…</source>\n</trans-unit>",
                "<trans-unit id='b'><source>…</source><target/><note>n</note></trans-unit>",
                "<trans-unit id='c'><source>…</source><target >Da</target></trans-unit>",
            )
        ).map(xliff)
    ),
    "docx": _several(
        _framed(_runs, "<w:p><w:pPr><w:jc/></w:pPr>…</w:p>", "<w:tc><w:p>…</w:p><w:p/></w:tc>")
    ).map(docx),
}


def frame_of(content, format):
    """All but the text, with the marks of one text in no order."""
    if format == "docx":
        root = lxml.etree.fromstring(part_of(content).encode())
        return _elements(
            x for x in root.iter() if x.tag.split("}")[1] not in ("r", "t", "rPr", "b", "i")
        )
    if format == "xliff":
        return _elements(lxml.etree.fromstring(content).iter())
    text = content.decode("utf-8-sig").replace("\r\n", "\n")
    if format == "markdown":
        text = MarkdownIt().enable(["table", "strikethrough"]).render(text).replace("del>", "s>")
    if format in ("html", "markdown"):
        return _elements(lxml.html.document_fromstring(f"<body>{text}").iter())
    if format == "json":
        return {key: x if isinstance(x, int) else type(x) for key, x in json.loads(text).items()}
    if format == "po":
        entries = polib.pofile(text.replace("\u2028", " "))
        return [(x.msgid, x.msgctxt, x.occurrences, x.obsolete) for x in entries]
    cues = re.findall(r".*-->.*|\n\n", text)
    return cues, sorted(re.findall(r"</?[a-z][^<>]*>|\{\\.*?\}", text))


def _elements(elements):
    return sorted(
        (str(each.tag), sorted(each.keys()), each.get("href", ""), each.get("id", ""))
        for each in elements
    )
