"""Reads text as people really save it, in bounded memory."""

import codecs
from pathlib import Path
from typing import BinaryIO

from specdec_cli._errors import BadInput

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Without a mark, the zero bytes of two leading Latin letters give the encoding away.
_ZERO_PATTERNS = {
    "x000x000": "utf-32-le",
    "000x000x": "utf-32-be",
    "x0x0x0x0": "utf-16-le",
    "0x0x0x0x": "utf-16-be",
}
_CHUNK_BYTES = 2**20


def read_text(path: Path, *, limit: int, what: str) -> str:
    """The text of a file of at most `limit` bytes. `what` names its role, such as "profile"."""
    try:
        if path.is_dir():
            raise BadInput(f"The {what} {path} is a folder. Name a text file.")
        stream = path.open("rb")
    except FileNotFoundError:
        raise BadInput(f"The {what} {path} does not exist. Check the path.") from None
    except OSError as error:
        raise _unreadable(what, str(path), error) from None
    with stream:
        return read_stream(stream, name=str(path), limit=limit, what=what)


def read_stream(stream: BinaryIO, *, name: str, limit: int, what: str) -> str:
    """The text of a stream of at most `limit` bytes, with every line ending as `\\n`."""
    data = bytearray()
    try:
        while chunk := stream.read(min(_CHUNK_BYTES, limit + 1 - len(data))):
            data += chunk
            if len(data) > limit:
                raise BadInput(
                    f"The {what} {name} is larger than the limit of {limit:,} bytes. "
                    "Use a smaller text file."
                )
    except OSError as error:
        raise _unreadable(what, name, error) from None

    encoding = _encoding_of(bytes(data[:8]))
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and b"\0" in data:
            raise _binary(what, name) from None
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise BadInput(
            f"The {what} {name} is not valid {encoding.upper()} at line {line}: it is binary, "
            "or in another encoding. Save it as UTF-8 text."
        ) from None
    if "\0" in text:
        raise _binary(what, name)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if all(byte == 0 or 9 <= byte <= 13 or 32 <= byte < 127 for byte in start):
        return _ZERO_PATTERNS.get("".join("x" if byte else "0" for byte in start), "utf-8")
    return "utf-8"


def _binary(what: str, name: str) -> BadInput:
    return BadInput(f"The {what} {name} is binary, not text. Use a UTF-8 text file.")


def _unreadable(what: str, name: str, error: OSError) -> BadInput:
    return BadInput(
        f"Cannot read the {what} {name}: {error.strerror or error}. "
        "Check the path and its permissions."
    )
