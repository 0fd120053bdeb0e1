"""A user's file as lines of text: decompressed, decoded and split.

The first bytes tell the compression, not the name. A path may lead into a zip archive as into a
folder: `de-en.txt.zip/Books.de-en.de`.

Only LF or CRLF ends a line, so U+2028, U+0085, a form feed or a lone CR can never shift one file
against another. CR ends lines only in a file whose first megabyte has no LF.
"""

import bz2
import codecs
import gzip
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from fairseq_mnmt.errors import MnmtError

BOM = "\ufeff"
_CHUNK_BYTES = 2**18
_LOOK_FOR_LF = 2**20  # characters
# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_MARKS = {BOM.encode(e): e for e in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")}
_MARKS |= {"<?xml".encode(e): e for e in ("utf-16-le", "utf-16-be")}
_TERMINAL_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# Crawled text has a stray zero byte. Compressed data has one in 256, and a tar's header hundreds.
_STRAY_ZEROS, _STRAY_SHARE = 2, 0.001

_COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2", ".zst", ".zstd", ".zip")
_BZIP2_START = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")
_ZSTD_START = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # Or a skippable frame.
_ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_ZSTD_WINDOW_BITS = 31  # Web crawls are packed with `zstd --long=31`.
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_LFS_START = b"version https://git-lfs."  # What a clone from Hugging Face may hold.
_OFFICE_MEMBERS = {"[Content_Types].xml", "mimetype"}
# gzip and bz2 report damage as OSError, and zipfile an unknown method as NotImplementedError.
_DAMAGE = (EOFError, OSError, NotImplementedError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read_lines(
    source: Path | BinaryIO, encoding: str | None = None, limit: int | None = None
) -> Iterator[str]:
    """Lines without their ends and byte-order marks. A pipe's come as soon as they have arrived.

    A line of more than `limit` characters is never held whole: it is cut, but stays too long.
    """
    return split_lines(read_text(source, encoding), limit)


def read_text(source: Path | BinaryIO, encoding: str | None = None) -> Iterator[str]:
    """Text piece by piece. `encoding` is for files that are not Unicode, so it serves a mixture."""
    if encoding and not is_encoding(encoding):
        raise MnmtError(f"--encoding: '{encoding}' is not an encoding such as cp1252 or gb18030.")
    chunks, name = read_bytes(source), name_of(source)
    head = next(chunks)
    encoding = next((e for mark, e in _MARKS.items() if head.startswith(mark)), encoding)
    encoding = codecs.lookup(encoding or "utf-8").name
    if head.startswith((b"%PDF-1.", b"%PDF-2.", b"{\\rtf")):  # These may be all ASCII.
        raise MnmtError(f"{name} is a PDF or RTF document, not text. Save it as plain text.")
    has_zeros = head.count(0) > _STRAY_ZEROS + _STRAY_SHARE * len(head)
    if has_zeros and not encoding.startswith(("utf-16", "utf-32")):
        raise MnmtError(
            f"{name} is binary data, not text. If it is an archive, unpack it first. If it is "
            "UTF-16 without a byte-order mark, give --encoding utf-16-le or utf-16-be."
        )
    line = 1
    try:
        for text in _decode(chain([head], chunks), encoding):
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        encoding = "utf-8" if error.encoding == "utf-8" else encoding
        line += error.object[: error.start].decode(encoding, "replace").count("\n")
        raise MnmtError(
            f"{name}, line {line}: byte 0x{error.object[error.start]:02X} is not valid "
            f"{encoding.upper()}. Mend that line, or if the whole file has another encoding, name "
            "it, as in --encoding cp1252."
        ) from None
    except UnicodeError as error:
        raise MnmtError(f"{name} is not {encoding} ({error}). Check --encoding.") from None


def read_bytes(source: Path | BinaryIO) -> Iterator[bytes]:
    """Chunks of bounded size, as they arrive. The first is long enough for a byte-order mark."""
    with open_bytes(source) if isinstance(source, Path) else nullcontext(source) as stream:
        read = getattr(stream, "read1", stream.read)
        if isinstance(source, Path) and not is_pipe(source):
            read = stream.read
        chunks = iter(lambda: read(_CHUNK_BYTES), b"")
        head = b""
        for chunk in chunks:
            head += chunk
            if len(head) >= len(codecs.BOM_UTF32) or b"\n" in head:
                break
        yield head
        yield from chunks


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """A file's content, decompressed."""
    archives = (parent for parent in path.parents if parent.suffix.lower() == ".zip")
    on_disk = next(filter(Path.is_file, archives), path)
    with ExitStack() as stack:
        try:
            file: Any = stack.enter_context(on_disk.open("rb"))
        except OSError as error:
            raise MnmtError(f"{path}: {error.strerror}.") from None
        with _reporting_damage(path):
            if on_disk != path:
                file = _member(zipfile.ZipFile(file), str(path.relative_to(on_disk)), on_disk)
            yield stack.enter_context(_decompressed(file, path))


def split_lines(pieces: Iterator[str], limit: int | None) -> Iterator[str]:
    return chain.from_iterable(_split(pieces, limit))


def one_line(segment: str) -> str:
    """A segment from XML, CSV or JSON, with a space for each newline in it."""
    return segment.replace("\r\n", " ").replace("\n", " ")


def name_of(source: Path | BinaryIO) -> str:
    """What a message calls a file or a stream."""
    if isinstance(source, Path):
        return str(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "the input"


def excerpt(text: str, length: int) -> str:
    """The start of a user's text for a message, with nothing in it that a terminal would obey."""
    return _TERMINAL_CONTROL.sub(" ", text[:length]) + "…" * (len(text) > length)


def is_encoding(name: str) -> bool:
    try:
        "\n".encode(name)
    except (LookupError, ValueError):
        return False
    return True


def declared_encoding(path: Path, declaration: re.Pattern[bytes]) -> str | None:
    """The legacy encoding, if any, that a file names for itself in the pattern's first group."""
    match = None if is_pipe(path) else declaration.search(next(read_bytes(path)))
    name = match[1].decode() if match else ""
    return name if is_encoding(name) and not codecs.lookup(name).name.startswith("utf") else None


def plain_name(path: Path) -> str:
    """A file's name without the suffix of its compression."""
    return path.stem if path.suffix.lower() in _COMPRESSED_SUFFIXES else path.name


def is_pipe(path: Path) -> bool:
    """Whether a file can be read only once."""
    return path.exists() and not path.is_file()


def files_in(folder: Path) -> list[Path]:
    """The files of a folder, or of a zip archive that has several. Sorted."""
    if folder.is_dir():
        return sorted(path for path in folder.iterdir() if not path.is_dir())
    if folder.suffix.lower() != ".zip" or not zipfile.is_zipfile(folder):
        return []
    with _reporting_damage(folder), zipfile.ZipFile(folder) as archive:
        names = _member_names(archive)
    return sorted(folder / name for name in names) if len(names) > 1 else []


@contextmanager
def _reporting_damage(path: Path, kinds: tuple[type[Exception], ...] = _DAMAGE) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise MnmtError(
            f"{path} is truncated or damaged ({error}). Download or copy it again."
        ) from None


def _decompressed(file: Any, path: Path) -> Any:
    start = file.peek(512)
    if start.startswith(_LFS_START):
        raise MnmtError(f"{path} is only a Git LFS pointer to the file. Run: git lfs pull")
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if start.startswith(b"\xfd7zXZ\x00"):
        return lzma.open(file)
    if _BZIP2_START.match(start):
        return bz2.open(file)
    if _ZSTD_START.match(start):
        return _open_zstd(file, path)
    if start.startswith(_ZIP_STARTS):
        return _only_member(zipfile.ZipFile(file), path)
    return file


@contextmanager
def _open_zstd(file: BinaryIO, path: Path) -> Iterator[BinaryIO]:
    zstd = import_module(_ZSTD_MODULE)
    options = {zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_BITS}
    with _reporting_damage(path, (zstd.ZstdError,)), zstd.open(file, options=options) as content:
        yield content


def _member_names(archive: zipfile.ZipFile) -> list[str]:
    return [
        name
        for name in archive.namelist()
        if not name.startswith("__MACOSX/") and not name.endswith(("/", ".DS_Store"))
    ]


def _only_member(archive: zipfile.ZipFile, path: Path) -> Any:
    names = _member_names(archive)
    if _OFFICE_MEMBERS.intersection(names):
        raise MnmtError(
            f"{path} is an office document or e-book, not text. Save it as text, or as a table "
            "in .xlsx."
        )
    if len(names) != 1:
        raise MnmtError(f"{path} is a zip archive that holds {len(names)} files. Unpack it first.")
    return _member(archive, names[0], path)


def _member(archive: zipfile.ZipFile, name: str, path: Path) -> Any:
    try:
        return archive.open(name)
    except (KeyError, RuntimeError) as error:  # It is not there, or needs a password.
        raise MnmtError(f"{path} cannot be opened ({error}). Unpack it first.") from None


def _decode(chunks: Iterator[bytes], encoding: str) -> Iterator[str]:
    """Most legacy encodings accept any bytes, and would garble UTF-8 without a word.

    So the first chunk that is not ASCII decides between them, however late it comes.
    """
    decoder, is_decided = codecs.getincrementaldecoder(encoding)(), encoding.startswith("utf")
    for chunk in chunks:
        if not is_decided and not chunk.isascii():
            # A chunk that ends inside a line may end inside a character.
            while not chunk.endswith(b"\n") and len(chunk) <= _CHUNK_BYTES:
                if not (more := next(chunks, b"")):
                    break
                chunk += more
            if _is_utf_8(chunk):
                decoder = codecs.getincrementaldecoder("utf-8")()
            is_decided = True
        if text := decoder.decode(chunk):
            yield text
    yield decoder.decode(b"", final=True)


def _is_utf_8(chunk: bytes) -> bool:
    """A few bad bytes are damage, which is then reported with its line."""
    text = chunk.decode("utf-8", "ignore")
    good = len(text) - len(text.encode("ascii", "ignore"))
    return good >= len(chunk.decode("utf-8", "replace")) - len(text)


def _split(pieces: Iterator[str], limit: int | None) -> Iterator[list[str]]:
    head = _read_head(pieces)
    pieces = chain([head], pieces)
    if "\r" in head and "\n" not in head[:_LOOK_FOR_LF]:
        pieces = _cr_to_lf(pieces)
    held: list[str] = []  # A line so far. It is joined once, however many pieces it spans.
    size = 0
    for piece in pieces:
        if "\n" in piece:
            text = "".join([*held, piece])
            *lines, last = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
            # `cat` leaves marks in the middle of a file.
            yield [line.lstrip(BOM) for line in lines] if BOM in text else lines
            held, size = [last], len(last)
        elif limit is None or size <= limit + len(BOM + "\r"):
            held.append(piece)
            size += len(piece)
    if last := "".join(held).lstrip(BOM):
        yield [last.removesuffix("\r")]


def _read_head(pieces: Iterator[str]) -> str:
    """Enough text to tell what ends a line."""
    head = ""
    for piece in pieces:
        head += piece
        if "\n" in piece or len(head) >= _LOOK_FOR_LF:
            break
    return head


def _cr_to_lf(pieces: Iterator[str]) -> Iterator[str]:
    after_cr = False
    for piece in filter(None, pieces):
        text = piece.removeprefix("\n") if after_cr else piece
        after_cr = piece.endswith("\r")
        yield text.replace("\r\n", "\n").replace("\r", "\n")
