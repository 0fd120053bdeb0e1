"""`mnmt serve`."""

import logging
import os
import socket
from dataclasses import dataclass

from fairseq_mnmt.cli.model_flags import OpenOptions, open_model
from fairseq_mnmt.decoding.options import Beam
from fairseq_mnmt.errors import MnmtError, needing
from fairseq_mnmt.flags import flag

logger = logging.getLogger(__name__)

_KEY_VARIABLE = "MNMT_API_KEY"
_SECONDS_TO_FINISH = 600


@dataclass(frozen=True, kw_only=True)
class ServeOptions(Beam, OpenOptions):
    host: str = flag("127.0.0.1", "0.0.0.0 lets other machines in")
    port: int = flag(5000, "0 is any free one", least=0, most=65535)
    api_key: str | None = flag(
        None, f"refuse requests without it (default: ${_KEY_VARIABLE})", "KEY"
    )
    char_limit: int = flag(5000, "in a request", least=1)
    queue_limit: int = flag(256, "requests at once", least=1)


def run_serve(options: ServeOptions) -> None:
    with needing("aiohttp", "mnmt serve"):
        from aiohttp import web

        from fairseq_mnmt.serving.app import ServerSettings, make_app
    key = os.environ.get(_KEY_VARIABLE) if options.api_key is None else options.api_key
    if key == "":
        raise MnmtError(
            f"The API key is empty. Give one, or neither --api-key nor {_KEY_VARIABLE}."
        )
    settings = ServerSettings(options.beam, key, options.char_limit, options.queue_limit)

    with _listening(options.host, options.port) as listener:
        app = make_app(open_model(options), settings)
        host, port, *_ = listener.getsockname()
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        web.run_app(
            app,
            sock=listener,
            shutdown_timeout=_SECONDS_TO_FINISH,
            handler_cancellation=True,
            access_log=None,
            print=lambda _: logger.info(f"Serving {options.model} at {address}"),
        )


def _listening(host: str, port: int) -> socket.socket:
    if not host:  # That would mean every address.
        raise MnmtError("--host is empty. Give 0.0.0.0 to let other machines in.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise MnmtError(f"Cannot listen on --host {host} --port {port}: {cause}.") from None
