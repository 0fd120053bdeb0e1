"""The routes. An `MnmtError` is the client's, and gets status 400."""

import asyncio
import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from aiohttp import web

from fairseq_mnmt.corpus import identifier
from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.errors import MnmtError, check_choice
from fairseq_mnmt.languages import resolve_language
from fairseq_mnmt.serving.batching import Batcher, Order
from fairseq_mnmt.serving.languages import Languages
from fairseq_mnmt.serving.markup import joined, passages_of

Fields = Mapping[str, Any]

_MOST_ALTERNATIVES = 9
_LONGEST_CODE = 64
_BYTES_PER_CHARACTER, _OTHER_BYTES = 12, 4096  # The longest escape, and room for other fields.
_PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; frame-ancestors 'none'"
)


@dataclass(frozen=True)
class ServerSettings:
    beam: int
    api_key: str | None
    char_limit: int  # in a request
    queue_limit: int  # requests that wait or are being translated


def make_app(translator: Translator, settings: ServerSettings) -> web.Application:
    identifier.load_in_background()
    api, size = _Api(translator, settings), _BYTES_PER_CHARACTER * settings.char_limit
    app = web.Application(client_max_size=size + _OTHER_BYTES)
    app.router.add_get("/", _page)
    app.router.add_post("/translate", api.translate)
    app.router.add_post("/detect", api.detect)
    for add in (app.router.add_get, app.router.add_post):
        add("/languages", api.languages)
    app.router.add_get("/frontend/settings", api.settings)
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
                "pivot": self._languages.english,
            }
        )

    async def detect(self, request: web.Request) -> web.Response:
        texts = self._texts(await self._fields(request))
        return web.json_response([await self._detect(texts)])

    async def _detect(self, lines: list[str]) -> dict[str, Any]:
        return await asyncio.to_thread(self._languages.detect, "\n".join(lines))

    async def translate(self, request: web.Request) -> web.Response:
        fields = await self._fields(request)
        texts, kind = self._texts(fields), _text(fields, "format", "text")
        check_choice("format", kind, ["text", "html"])
        reading = (passages_of(text, kind == "html") for text in texts)
        passages = await asyncio.to_thread(list, reading) if kind == "html" else list(reading)
        lines = [each.line for own in passages for each in own]
        source, detected = _text(fields, "source"), None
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
        is_batch = isinstance(fields["q"], list)
        return web.json_response({key: x if is_batch else x[0] for key, x in answer.items()})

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

        def own(code: str) -> str:
            if len(code) > _LONGEST_CODE:
                raise MnmtError(f"A language's code has at most {_LONGEST_CODE} characters.")
            return resolve_language(code, self._languages.public, "the model")

        count, pivot = str(fields.get("alternatives") or 0), _text(fields, "pivot", "")
        if count not in map(str, range(_MOST_ALTERNATIVES + 1)):
            raise MnmtError(f"alternatives must be from 0 to {_MOST_ALTERNATIVES}.")
        return Order(
            own(source), own(_text(fields, "target")), own(pivot) if pivot else None, int(count) + 1
        )

    async def _fields(self, request: web.Request) -> Fields:
        try:
            if request.content_type == "application/json":
                given = dict((await request.json()).items())
            else:
                given = dict(await request.post())
        except web.HTTPRequestEntityTooLarge:
            limit = self._settings.char_limit
            raise MnmtError(
                f"The request is too large: the limit is {limit:,} characters."
            ) from None
        except Exception:  # The readers of JSON, forms, charsets and gzip each have their own.
            raise MnmtError("The request is neither a form nor a JSON object in UTF-8.") from None
        fields = {**request.query, **given}
        if (key := self._settings.api_key) is not None:
            if not (offered := _text(fields, "api_key", "")):
                raise MnmtError("Give an api_key.")
            if not hmac.compare_digest(*(x.encode(errors="replace") for x in (offered, key))):
                raise web.HTTPForbidden(text="Invalid API key.")
        return fields

    def _texts(self, fields: Fields) -> list[str]:
        given, limit = fields.get("q"), self._settings.char_limit
        texts = given if given and isinstance(given, list) else [_text(fields, "q")]
        if not all(isinstance(text, str) for text in texts):
            raise MnmtError("q must be a string, or a list of strings.")
        if (size := sum(len(text) or 1 for text in texts)) > limit:
            raise MnmtError(f"The text has {size:,} characters, and the limit is {limit:,}.")
        try:
            "".join(texts).encode()
        except UnicodeError:
            raise MnmtError("q holds a lone surrogate, which is not text.") from None
        return texts


def _text(fields: Fields, name: str, default: str | None = None) -> str:
    value = fields.get(name)
    if not value and default is None:
        raise MnmtError(f"Invalid request: missing {name} parameter.")
    if not isinstance(value, str | None):
        raise MnmtError(f"{name} must be a string.")
    return value or default or ""


async def _page(request: web.Request) -> web.Response:
    text = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    headers = {"Content-Security-Policy": _PAGE_POLICY}
    return web.Response(text=text, content_type="text/html", headers=headers)
