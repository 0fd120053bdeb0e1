"""The routes. An `MnmtError` is the client's, and gets status 400."""

import asyncio
from importlib.resources import files
from typing import Any

from aiohttp import web

from fairseq_mnmt.corpus import identifier
from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.serving.batching import Batcher, Order
from fairseq_mnmt.serving.fields import Fields, ServerSettings
from fairseq_mnmt.serving.languages import Languages
from fairseq_mnmt.serving.markup import joined, passages_of

_MOST_ALTERNATIVES = 9
_PAUSE = 300  # milliseconds without typing, after which a page translates
_PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; frame-ancestors 'none'"
)


def make_app(translator: Translator, settings: ServerSettings) -> web.Application:
    identifier.load_in_background()
    api, app = _Api(translator, settings), web.Application(client_max_size=settings.byte_limit)
    app.router.add_get("/", _page)
    app.router.add_post("/translate", api.translate)
    app.router.add_post("/detect", api.detect)
    for add in (app.router.add_get, app.router.add_post):
        add("/languages", api.languages)
    app.router.add_get("/frontend/settings", api.settings)
    app.router.add_get("/health", _health)
    return app


class _Api:
    def __init__(self, translator: Translator, settings: ServerSettings) -> None:
        self._translator, self._settings = translator, settings
        self._languages = Languages(translator)
        self._batcher = Batcher(translator.model, settings.beam)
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
                "frontendTimeout": _PAUSE,
                "suggestions": False,
                "filesTranslation": False,
                "supportedFilesFormat": [],
                "language": self._languages.first_choice,
                "pivot": self._languages.english,
            }
        )

    async def detect(self, request: web.Request) -> web.Response:
        texts = (await Fields.of(request, self._settings)).texts()
        return web.json_response([await self._detect(texts)])

    async def _detect(self, lines: list[str]) -> dict[str, Any]:
        return await asyncio.to_thread(self._languages.detect, "\n".join(lines))

    async def translate(self, request: web.Request) -> web.Response:
        fields = await Fields.of(request, self._settings)
        texts, kind = fields.texts(), fields.choice("format", "text", "html")
        reading = (passages_of(text, kind == "html") for text in texts)
        passages = await asyncio.to_thread(list, reading) if kind == "html" else list(reading)
        lines = [each.line for own in passages for each in own]
        source, detected = fields.text("source"), None
        if source == "auto":
            source = (detected := await self._detect(lines))["language"]
        order = self._order(source, fields)

        ranks = [texts]
        if order.source != order.target or order.pivot:
            self._translator.route(order.source, order.target, order.pivot)  # It may refuse.
            found = await self._queued(order, lines)
            by_rank = [
                iter([row[min(n, len(row) - 1)] for row in found]) for n in range(order.best)
            ]
            ranks = [[joined(own, rank) for own in passages] for rank in by_rank]
        choices = [list(dict.fromkeys(each)) for each in zip(*ranks, strict=True)]
        answer: dict[str, list[Any]] = {"translatedText": [each[0] for each in choices]}
        if order.best > 1:
            answer["alternatives"] = [each[1:] for each in choices]
        if detected:
            answer["detectedLanguage"] = [detected] * len(texts)
        return web.json_response({key: x if fields.is_batch else x[0] for key, x in answer.items()})

    async def _queued(self, order: Order, lines: list[str]) -> list[list[str]]:
        if self._in_progress >= self._settings.queue_limit:
            raise web.HTTPTooManyRequests(
                text="The server is busy. Try again shortly.", headers={"Retry-After": "1"}
            )
        self._in_progress += 1
        try:
            return await self._batcher.translate(order, lines)
        except MnmtError as error:
            raise web.HTTPInternalServerError(text=f"Cannot translate: {error}") from error
        finally:
            self._in_progress -= 1

    def _order(self, source: str, fields: Fields) -> Order:
        """In the model's spelling, so that requests for one direction meet in one batch."""
        own, pivot = self._languages.own, fields.text("pivot", "")
        best = 1 + int(fields.choice("alternatives", *map(str, range(_MOST_ALTERNATIVES + 1))))
        return Order(own(source), own(fields.text("target")), own(pivot) if pivot else None, best)


async def _health(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


async def _page(request: web.Request) -> web.Response:
    text = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    headers = {"Content-Security-Policy": _PAGE_POLICY}
    return web.Response(text=text, content_type="text/html", headers=headers)
