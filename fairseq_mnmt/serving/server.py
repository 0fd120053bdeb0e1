"""What holds for every connection, whatever its route.

Errors are JSON with one key, `error`, and have LibreTranslate's statuses.
"""

import asyncio
import logging
import signal
import socket
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

from aiohttp import web

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.serving.origins import Origins, is_loopback

logger = logging.getLogger(__name__)

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_SECONDS_TO_FINISH = 600
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "600",
}


async def serve(
    app: web.Application,
    listener: socket.socket,
    origins: Origins,
    timeout: float,
    on_ready: Callable[[], None],
) -> None:
    """Until SIGINT or SIGTERM, and then until the requests in progress are answered."""
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=_SECONDS_TO_FINISH)
    await runner.setup()
    server = cast(web.Server, runner.server)
    # A middleware would miss some of the router's errors, such as that for an unknown Expect.
    is_local = is_loopback(listener.getsockname()[0])
    server.request_handler = partial(_answer, server.request_handler, origins, is_local)

    def stop() -> None:
        stopped.set()
        loop.remove_signal_handler(signal.SIGINT)  # A second one does not wait.

    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # on Windows
            loop.add_signal_handler(number, stop)
    listening = await loop.create_server(partial(_Connection, server, timeout), sock=listener)
    on_ready()
    logging.captureWarnings(True)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_without_text)
    await stopped.wait()
    listening.close()
    await runner.cleanup()


class _Connection(web.RequestHandler):
    """Closed when its client takes too long to send a request, or to read an answer."""

    def __init__(self, server: web.Server, timeout: float) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), access_log=None)  # type: ignore[arg-type]
        self._timeout = timeout

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # Closing would wait until the client had read all that is written.
        self._abort = cast(asyncio.Transport, transport).abort
        self._timer = asyncio.get_running_loop().call_later(self._timeout, self._abort)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def restart_timer(self, request: web.BaseRequest | None = None) -> None:
        """Once all of `request` has come, it is the client that waits, and may wait on."""

        def expire() -> None:
            if request is None or not request.content.is_eof():
                self._abort()

        self._timer.cancel()
        if self.transport:
            self._timer = asyncio.get_running_loop().call_later(self._timeout, expire)

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, *_: Any, **__: Any
    ) -> web.StreamResponse:
        """For the parser's errors, which aiohttp would log with the request's bytes."""
        response = _error(status, "Malformed HTTP, or an address or header over 8,190 bytes.")
        response.force_close()
        return response


async def _answer(
    route: Handler, origins: Origins, is_local: bool, request: web.BaseRequest
) -> web.StreamResponse:
    connection = cast(_Connection, request.protocol)
    connection.restart_timer(request)
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    response: web.StreamResponse
    if is_local and host and not origins.knows(host):
        response = _error(403, f"The host {host} needs the server's flag --allow-origin.")
    elif origin is None:
        response = await _routed(route, request)
    elif not origins.allows(origin, host):
        response = _error(403, f"The origin {origin} needs the server's flag --allow-origin.")
    else:
        if request.method == "OPTIONS":
            response = web.Response(status=204, headers=_PREFLIGHT)
        else:
            response = await _routed(route, request)
        response.headers["Access-Control-Allow-Origin"] = origin
    response.headers["Vary"] = "Origin"
    connection.restart_timer()
    return response


async def _routed(route: Handler, request: web.BaseRequest) -> web.StreamResponse:
    try:
        return await route(request)
    except MnmtError as error:
        return _error(400, str(error))
    except web.HTTPError as error:
        response = _error(error.status, error.text or error.reason)
        response.headers.update(
            {x: error.headers[x] for x in ("Allow", "Retry-After") if x in error.headers}
        )
        if error.status >= 500:
            logger.error("a request failed", exc_info=error.__cause__)
        return response
    except Exception:
        logger.exception("a request failed")
        return _error(500, "The server failed on this request.")


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)


def _without_text(record: logging.LogRecord) -> bool:
    """Any message may quote a request. So only faults are logged, by their kind and place."""
    if not record.exc_info:
        return False
    kind, _, trace = record.exc_info
    places = "".join(f"\n  {x.filename}:{x.lineno}" for x in traceback.extract_tb(trace))
    record.msg, record.args = f"error: {kind and kind.__name__} in{places}", ()
    record.exc_info = record.exc_text = None
    return True
