"""Reads text as people really save it, in bounded memory."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from specdec_cli._errors import BadInput

_CHUNK_BYTES = 2**20


def standard_stream(path: Path) -> int | None:
    """The descriptor that `path` stands for, if it is a name for stdout or stderr."""
    return {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}.get(str(path))


def read_text(path: Path, *, limit: int, what: str) -> str:
    """The text of a file of at most `limit` bytes. `what` names its role, such as "profile"."""
    with open_file(path, what=what) as stream:
        return read_stream(stream, name=str(path), limit=limit, what=what)


def open_file(path: Path, *, what: str) -> BinaryIO:
    try:
        if path.is_dir():
            raise BadInput(f"The {what} {path} is a folder. Name a text file.")
        return path.open("rb")
    except FileNotFoundError:
        raise BadInput(f"The {what} {path} does not exist. Check the path.") from None
    except OSError as error:
        raise _unreadable(what, str(path), error) from None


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

    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if _is_binary(data.decode(encoding, "replace"), encoding):
            raise _binary(what, name) from None
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise _undecodable(what, name, error, f"at line {line}") from None
    if _is_binary(text, encoding):
        raise _binary(what, name)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_lines(stream: BinaryIO, *, name: str, limit: int, what: str) -> Iterator[str]:
    """Yield each line as soon as it arrives. Bytes that are not UTF-8 become lone surrogates.

    So a bad byte spoils one line only. `limit` is for a line, in characters.
    """
    buffered = stream if isinstance(stream, io.BufferedReader) else io.BufferedReader(stream)  # type: ignore[type-var]
    try:
        start = buffered.peek(4)
        encoding = json.detect_encoding(start)
        if _is_binary(start[:1024].decode(encoding, "replace"), encoding):
            raise _binary(what, name)
        text = io.TextIOWrapper(buffered, encoding, "surrogateescape")
        while line := text.readline(limit + 1):
            if len(line) > limit:
                raise BadInput(f"The {what} {name} has a line of over {limit:,} characters.")
            yield line
    except UnicodeDecodeError as error:
        raise _undecodable(what, name, error, "to its end") from None
    except OSError as error:
        raise _unreadable(what, name, error) from None


def _is_binary(text: str, encoding: str) -> bool:
    """Return whether it holds zero bytes, which in UTF-16 may hide in control characters."""
    return "\0" in text if "utf-8" in encoding else bool(re.search(r"[\0-\x06]", text))


def _undecodable(what: str, name: str, error: UnicodeDecodeError, place: str) -> BadInput:
    return BadInput(
        f"The {what} {name} is not valid {error.encoding.upper()} {place}: it is binary, "
        "or in another encoding. Save it as UTF-8 text."
    )


def _binary(what: str, name: str) -> BadInput:
    return BadInput(f"The {what} {name} is binary, not text. Use a UTF-8 text file.")


def _unreadable(what: str, name: str, error: OSError) -> BadInput:
    return BadInput(
        f"Cannot read the {what} {name}: {error.strerror or error}. "
        "Check the path and its permissions."
    )
