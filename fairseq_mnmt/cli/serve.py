"""`mnmt serve`."""

import asyncio
import logging
import os
import socket
from dataclasses import dataclass

from fairseq_mnmt.cli.translate import OpenOptions, open_model
from fairseq_mnmt.decoding.options import Beam
from fairseq_mnmt.errors import MnmtError, needing
from fairseq_mnmt.flags import Names, flag

logger = logging.getLogger(__name__)

_KEY_VARIABLE = "MNMT_API_KEY"


@dataclass(frozen=True, kw_only=True)
class ServeOptions(Beam, OpenOptions):
    host: str = flag("127.0.0.1", "0.0.0.0 lets other machines in")
    port: int = flag(5000, "0 is any free one", least=0, most=65535)
    api_key: str | None = flag(
        None, f"refuse requests without it (default: ${_KEY_VARIABLE})", "KEY"
    )
    char_limit: int = flag(5000, "characters in a text", least=1)
    request_limit: int = flag(
        1_000_000, "characters in a request's texts or file, with up to 12 bytes for each", least=1
    )
    queue_limit: int = flag(256, "requests at once", least=1)
    timeout: float = flag(30, "seconds until a stalled client is dropped", least=0.1, most=86_400)
    allow_origin: Names = flag(
        (),
        "a site whose pages may call the server, or its own address behind a proxy; may be "
        "repeated, and * is every site",
        "URL",
        action="append",
    )


def run_serve(options: ServeOptions) -> None:
    with needing("aiohttp", "mnmt serve"):
        from fairseq_mnmt.serving.app import make_app
        from fairseq_mnmt.serving.fields import ServerSettings
        from fairseq_mnmt.serving.origins import Origins
        from fairseq_mnmt.serving.server import serve
    origins = Origins(options.allow_origin, options.host)
    key = os.environ.get(_KEY_VARIABLE) if options.api_key is None else options.api_key
    if key == "":
        raise MnmtError(
            f"The API key is empty. Give one, or neither --api-key nor {_KEY_VARIABLE}."
        )
    total = max(options.request_limit, options.char_limit)
    settings = ServerSettings(
        options.beam, key, options.char_limit, options.queue_limit, total, options.search
    )

    with _listening(options.host, options.port) as listener:
        app = make_app(open_model(options), settings)
        host, port, *_ = listener.getsockname()
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        ready = f"Serving {options.model} at {address}"
        asyncio.run(serve(app, listener, origins, options.timeout, lambda: logger.info(ready)))


def _listening(host: str, port: int) -> socket.socket:
    if not host:  # That would mean every address.
        raise MnmtError("--host is empty. Give 0.0.0.0 to let other machines in.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise MnmtError(f"Cannot listen on --host {host} --port {port}: {cause}.") from None
