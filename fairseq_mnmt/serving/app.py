"""The routes. An `MnmtError` is the client's, and gets status 400."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any, TypeVar

from aiohttp import web

from fairseq_mnmt.decoding.documents import SUFFIXES, Document
from fairseq_mnmt.decoding.options import AUTO, BEAM, DICTIONARY, REVISE
from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.errors import MnmtError, check_choice
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.serving.batching import SHORT, Batcher, Order, Row, size_of
from fairseq_mnmt.serving.downloads import Downloads
from fairseq_mnmt.serving.fields import Fields, ServerSettings
from fairseq_mnmt.serving.languages import UNKNOWN, Languages
from fairseq_mnmt.serving.ways import warning_for, ways_of

T = TypeVar("T")

_MOST_ALTERNATIVES = 9
_PAUSE = 300  # milliseconds without typing, after which a page translates
_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}


def make_app(translator: Translator, settings: ServerSettings) -> web.Application:
    api, app = _Api(translator, settings), web.Application(client_max_size=settings.byte_limit)
    app.add_routes(
        [
            *(web.get(path, _page) for path in _PAGE),
            web.post("/translate", partial(api.admit, api.translate)),
            web.post("/translate_file", partial(api.admit, api.translate_file)),
            web.get("/download_file/{key:.+}", api.downloads.fetch),
            web.post("/detect", partial(api.admit, api.detect)),
            web.get("/languages", api.languages),
            web.post("/languages", api.languages),
            web.get("/frontend/settings", api.settings),
            web.get("/frontend/ways", api.ways),
            web.get("/health", _health),
        ]
    )
    return app


class _Api:
    def __init__(self, translator: Translator, settings: ServerSettings) -> None:
        self._translator, self._settings = translator, settings
        self._languages, self.downloads = Languages(translator), Downloads()
        self._batcher = Batcher(translator.model, settings.beam)
        self._recommendations = translator.recommendations  # Slow to find, the first time.
        can = {DICTIONARY: translator.model.dictionary, REVISE: translator.model.card.can_revise}
        searches = [AUTO, BEAM, *filter(can.get, can)]
        check_choice("--search, for this model", settings.search, searches)
        self._searches = list(dict.fromkeys([settings.search, *searches]))
        self._in_progress = 0

    async def languages(self, request: web.Request) -> web.Response:
        return web.json_response(self._languages.listing)

    async def settings(self, request: web.Request) -> web.Response:
        has_key = self._settings.api_key is not None
        return web.json_response(
            {
                "apiKeys": has_key,
                "keyRequired": has_key,
                "charLimit": self._settings.char_limit,
                "fileLimit": self._settings.file_limit,
                "frontendTimeout": _PAUSE,
                "suggestions": False,
                "filesTranslation": True,
                "supportedFilesFormat": list(SUFFIXES),
                "language": self._languages.first_choice,
            }
        )

    async def ways(self, request: web.Request) -> web.Response:
        fields = Fields(dict(request.query), self._settings)
        direction = Direction(*(self._languages.own(fields.text(x)) for x in Direction._fields))
        return web.json_response(ways_of(self._translator, direction))

    async def admit(
        self, handler: Callable[[Fields, web.Request], Awaitable[Any]], request: web.Request
    ) -> web.Response:
        """For the routes that cost time. They need the key, and a place in the queue."""
        fields = await Fields.of(request, self._settings)
        if self._in_progress >= self._settings.queue_limit:
            raise web.HTTPTooManyRequests(
                text="The server is busy. Try again shortly.", headers={"Retry-After": "1"}
            )
        self._in_progress += 1
        try:
            return web.json_response(await handler(fields, request))
        finally:
            self._in_progress -= 1

    async def detect(self, fields: Fields, request: web.Request) -> list[dict[str, Any]]:
        _, lines = await self._read(fields, self._translator.languages[0], fields.has_file)
        return [await asyncio.to_thread(self._languages.detect, lines)]

    async def translate(self, fields: Fields, request: web.Request) -> dict[str, Any]:
        best = 1 + int(fields.choice("alternatives", *map(str, range(_MOST_ALTERNATIVES + 1))))
        is_rated = fields.choice("confidence", "false", "true", "0", "1") in ("true", "1")
        documents, rows, notes = await self._translated(fields, False, best, is_rated)
        texts = fields.texts

        def answer() -> dict[str, list[Any]]:
            choices = [_choices(each, rows, best) for each in documents]
            found: dict[str, list[Any]] = {"translatedText": [each[0] for each in choices]}
            if best > 1:
                found["alternatives"] = [each[1:] for each in choices]
            if is_rated:
                is_html = fields.format == "html"
                found["confidence"] = [
                    [rows[x].confidence if x in rows else None for x in lines]
                    for text, each in zip(texts, documents, strict=True)
                    for lines in [each.texts if is_html else text.replace("\r\n", "\n").split("\n")]
                ]
            if "detectedLanguage" in notes:
                found["detectedLanguage"] = [notes["detectedLanguage"]] * len(texts)
            return found

        found = await _aside(answer, size_of(texts))
        return notes | {key: x if fields.is_batch else x[0] for key, x in found.items()}

    async def translate_file(self, fields: Fields, request: web.Request) -> dict[str, Any]:
        (document,), rows, notes = await self._translated(fields, True)
        (content,) = await asyncio.to_thread(_choices, document, rows, 1)
        path = PurePosixPath(fields.file_name)
        code = self._languages.public[self._languages.own(fields.text("target"))]
        name = f"{path.stem}.{code}{path.suffix}"
        address = self.downloads.keep(request, name, content)
        return notes | {"translatedFileUrl": address, "name": name}

    async def _read(
        self, fields: Fields, target: str, is_file: bool
    ) -> tuple[list[Document[Any]], list[str]]:
        """A request's documents, and their distinct lines."""
        documents: list[Document[Any]]
        if is_file:
            name, limit = fields.file_name, self._settings.file_limit
            if (kind := SUFFIXES.get(PurePosixPath(name).suffix.lower())) is None:
                raise MnmtError(f"Cannot translate {name}. Give one of {', '.join(SUFFIXES)}.")
            content = await asyncio.to_thread(fields.file.file.read)
            documents = [
                await asyncio.to_thread(Document, content, kind, target, name, limit=limit)
            ]
            self._settings.check_total(documents[0].texts)
        else:
            texts, kind = fields.texts, fields.format
            reading = (Document(text, kind, target, "q") for text in texts)
            documents = await _aside(lambda: list(reading), size_of(texts))
        return documents, list(dict.fromkeys(line for each in documents for line in each.texts))

    async def _translated(
        self, fields: Fields, is_file: bool, best: int = 1, is_rated: bool = False
    ) -> tuple[list[Document[Any]], dict[str, Row], dict[str, Any]]:
        """The documents, each line's translations, and what else the answer must say."""
        own, notes = self._languages.own, dict[str, Any]()
        source, target = fields.text("source"), own(fields.text("target"))
        documents, lines = await self._read(fields, target, is_file)
        if source == "auto":
            notes["detectedLanguage"] = await asyncio.to_thread(self._languages.detect, lines)
            if (source := notes["detectedLanguage"]["language"]) == UNKNOWN:
                if any(character.isalpha() for line in lines for character in line):
                    raise MnmtError(
                        "The text is in none of the model's languages. Name its source."
                    )
                source = target  # Numbers and emoji need no translation.
        # In the model's spelling, so that requests for one direction meet in one batch.
        direction, pivot = Direction(own(source), target), fields.text("pivot", "")
        pivots = [own(code) for code in pivot.split(",", len(self._languages.public)) if pivot]
        if direction.source == target and not pivots:
            return documents, {line: Row([line], None) for line in lines}, notes
        search = fields.choice("search", *self._searches)
        order = Order(*direction, ",".join(pivots) or None, search, best, is_rated)
        self._translator.route(*direction, order.pivot)  # It may refuse.
        if warning := warning_for(self._recommendations.get(direction), pivots, search):
            notes["warning"] = warning
        try:
            rows = await self._batcher.translate(order, lines)
        except MnmtError as error:
            raise web.HTTPInternalServerError(text=f"Cannot translate: {error}") from error
        return documents, dict(zip(lines, rows, strict=True)), notes


def _choices(document: Document[Any], rows: dict[str, Row], best: int) -> list[Any]:
    """Its distinct translations, best first."""
    found = [rows[line].texts for line in document.texts]
    ranks = ([texts[min(n, len(texts) - 1)] for texts in found] for n in range(best))
    return list(dict.fromkeys(map(document.write, ranks)))


async def _aside(work: Callable[[], T], characters: int) -> T:
    """On a short text, a thread would cost more than the work."""
    return work() if characters <= SHORT else await asyncio.to_thread(work)


async def _health(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


async def _page(request: web.Request) -> web.Response:
    name, kind = _PAGE[request.path]
    text = files(__package__).joinpath("page", name).read_text(encoding="utf-8")
    return web.Response(text=text, content_type=kind, headers=_PAGE_HEADERS)
