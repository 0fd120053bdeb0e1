"""Which web pages may call the server."""

import re
from collections.abc import Iterable
from ipaddress import ip_address

from fairseq_mnmt.errors import MnmtError

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[a-z0-9._:\[\]-]+")
_NEEDLESS_END = re.compile(r"^(http://.*):80$|^(https://.*):443$")


class Origins:
    """The server's own page, and the origins that the user allowed."""

    def __init__(self, allowed: Iterable[str], host: str) -> None:
        self._allowed = set(map(_as_browsers_send, allowed))
        self._names = {_name(x.partition("://")[2]) for x in self._allowed if x != "*"}
        self._names |= {"localhost", host.lower()}

    def knows(self, host: str) -> bool:
        """Whether this Host means loopback. Any site can point its own name there."""
        name = _name(host)
        return name in self._names or name.endswith(".localhost") or is_loopback(name)

    def allows(self, origin: str, host: str) -> bool:
        is_own = origin.partition("://")[2] == host.lower() != ""
        return is_own or origin in self._allowed or "*" in self._allowed


def is_loopback(address: str) -> bool:
    try:
        return ip_address(address).is_loopback
    except ValueError:
        return False


def _name(host: str) -> str:
    return re.sub(r":\d*$", "", host).strip("[]").lower()


def _as_browsers_send(given: str) -> str:
    origin = _NEEDLESS_END.sub(r"\1\2", given.lower().removesuffix("/"))
    if origin != "*" and not _ORIGIN.fullmatch(origin):
        raise MnmtError(
            f"--allow-origin '{given}' is not an origin. Give a scheme and a host with no path, "
            "such as https://example.org or http://localhost:3000, or * for all."
        )
    return origin
