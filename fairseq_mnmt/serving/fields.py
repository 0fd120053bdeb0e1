"""What a request says, be it as JSON, as a form or in its address."""

import hmac
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from aiohttp import web

from fairseq_mnmt.decoding.options import AUTO
from fairseq_mnmt.errors import MnmtError, check_choice

_BYTES_PER_CHARACTER, _OTHER_BYTES = 12, 4096  # The longest escape, and room for other fields.
_MOST_TEXTS = 10_000
_NOT_IN_NAMES = re.compile(r'[\x00-\x1f\x7f-\x9f"*:<>?|\ud800-\udfff]')
_LONGEST_NAME = 100


@dataclass(frozen=True)
class ServerSettings:
    beam: int
    api_key: str | None
    char_limit: int  # in a text
    queue_limit: int  # requests that wait or are being translated
    request_limit: int = 1_000_000  # characters in all the texts of a request, or of its file
    search: str = AUTO  # unless a request names another

    @property
    def file_limit(self) -> int:
        return _BYTES_PER_CHARACTER * self.request_limit

    @property
    def byte_limit(self) -> int:
        return self.file_limit + _OTHER_BYTES

    def check_total(self, texts: list[str]) -> None:
        if (size := sum(len(text) or 1 for text in texts)) > self.request_limit:
            raise MnmtError(
                f"There are {size:,} characters in all, and the limit is {self.request_limit:,}. "
                "Send them in parts."
            )


class Fields:
    def __init__(self, given: dict[str, Any], settings: ServerSettings) -> None:
        self._given, self._settings = given, settings
        self.is_batch = isinstance(given.get("q"), list)
        self.has_file = isinstance(given.get("file"), web.FileField)

    @classmethod
    async def of(cls, request: web.Request, settings: ServerSettings) -> "Fields":
        """Only for a client that has the key, if there is one."""
        try:
            if request.content_type == "application/json":
                given = dict((await request.json()).items())
            else:
                given = _of_form(await request.post())
        except web.HTTPRequestEntityTooLarge:
            raise MnmtError(
                f"The request is too large: it may have {settings.byte_limit:,} bytes, and a form "
                "1,000 fields."
            ) from None
        except Exception:  # The readers of JSON, forms, charsets and gzip each have their own.
            raise MnmtError("The request is neither a form nor a JSON object in UTF-8.") from None
        fields = cls(_of_form(request.query) | given, settings)
        if (key := settings.api_key) is not None:
            if not (offered := fields.text("api_key", "")):
                raise MnmtError("Give an api_key.")
            if not hmac.compare_digest(*(x.encode(errors="replace") for x in (offered, key))):
                raise web.HTTPForbidden(text="Invalid API key.")
        return fields

    def text(self, name: str, default: str | None = None) -> str:
        value = self._given.get(name)
        if not value and default is None:
            raise MnmtError(f"Invalid request: missing {name} parameter.")
        if not isinstance(value, str | None):
            raise MnmtError(f"{name} must be a string.")
        return value or default or ""

    def choice(self, name: str, *choices: str) -> str:
        """The first is the default. JSON may give a number or a boolean."""
        value = str(self._given.get(name) or choices[0]).lower()
        check_choice(name, value[:80], choices)
        return value

    @property
    def format(self) -> str:
        return self.choice("format", "text", "html")

    @property
    def file(self) -> web.FileField:
        if not self.has_file:
            raise MnmtError("Invalid request: missing file parameter. Send it in a multipart form.")
        return self._given["file"]

    @property
    def file_name(self) -> str:
        """Without folders, or what a file system would refuse."""
        return _NOT_IN_NAMES.sub("_", re.split(r"[/\\]", self.file.filename)[-1])[-_LONGEST_NAME:]

    @cached_property
    def texts(self) -> list[str]:
        texts = self._given["q"] if self.is_batch and self._given["q"] else [self.text("q")]
        if len(texts) > _MOST_TEXTS:
            raise MnmtError(f"q has {len(texts):,} texts, and the limit is {_MOST_TEXTS:,}.")
        if not all(isinstance(text, str) for text in texts):
            raise MnmtError("q must be a string, or a list of strings.")
        if (size := max(map(len, texts))) > (limit := self._settings.char_limit):
            raise MnmtError(f"The text has {size:,} characters, and the limit is {limit:,}.")
        self._settings.check_total(texts)
        try:
            "".join(texts).encode()
        except UnicodeError:
            raise MnmtError("q holds a lone surrogate, which is not text.") from None
        return texts


def _of_form(form: Any) -> dict[str, Any]:
    """A repeated `q` is a list."""
    texts = form.getall("q", [])
    return dict(form) | ({"q": texts} if len(texts) > 1 else {})
