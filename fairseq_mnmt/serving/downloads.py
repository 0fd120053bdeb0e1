"""Translated files, until they are fetched. They are never on disk, so they end with the server."""

import asyncio
import secrets
from urllib.parse import quote

from aiohttp import web

_SECONDS_KEPT, _MOST_FILES, _MOST_BYTES = 30 * 60, 1000, 200_000_000


class Downloads:
    """Whoever has a file's address may fetch it, as often as they like."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[bytes, asyncio.TimerHandle]] = {}  # the oldest first

    def keep(self, request: web.Request, name: str, content: bytes) -> str:
        """Its address, as the client that asked would write it."""
        while self._files and (
            len(self._files) >= _MOST_FILES
            or len(content) + sum(len(kept) for kept, _ in self._files.values()) > _MOST_BYTES
        ):
            self._forget(next(iter(self._files)))
        key = f"{secrets.token_hex(16)}.{name}"
        timer = asyncio.get_running_loop().call_later(_SECONDS_KEPT, self._forget, key)
        self._files[key] = content, timer
        scheme, host = (
            request.headers.get(f"X-Forwarded-{part}", own).partition(",")[0]
            for part, own in (("Proto", request.scheme), ("Host", request.host))
        )
        return f"{scheme}://{host}/download_file/{quote(key, safe='')}"

    def _forget(self, key: str) -> None:
        self._files.pop(key)[1].cancel()

    async def fetch(self, request: web.Request) -> web.Response:
        if (key := request.match_info["key"]) not in self._files:
            raise web.HTTPNotFound(text="There is no such file, or no longer. Translate it again.")
        name = quote(key.partition(".")[2], safe="")
        headers = {
            "Content-Disposition": f"attachment; filename=\"{name}\"; filename*=UTF-8''{name}",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",  # An uploaded page must not run as one of ours.
        }
        return web.Response(body=self._files[key][0], headers=headers)
