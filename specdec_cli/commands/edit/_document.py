"""A text file that is edited: it keeps its encoding, its line ends and its permissions."""

import difflib
import io
import json
import os
import re
import shutil
import stat
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from specdec_cli import _storage
from specdec_cli._errors import BadInput, CheckFailed, EnvironmentFailure
from specdec_cli._textfiles import open_file, read_stream
from specdec_cli.datasets._sources import MAX_PROMPT_BYTES, STDIN

_BOM = "\ufeff"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")  # `splitlines` also cuts at a form feed.


class Document:
    """`stored` is the text as the file has it, and `text` what the model is shown of it."""

    def __init__(self, path: Path) -> None:
        if path == STDIN or (path.exists() and not path.is_file()):
            raise BadInput(f"{path} is not an ordinary file. Name the text file to change.")
        self.path = path
        with open_file(path, what="file") as file:
            self._data = file.read(MAX_PROMPT_BYTES + 1)
        plain = read_stream(
            io.BytesIO(self._data), name=str(path), limit=MAX_PROMPT_BYTES, what="file"
        )
        # A codec that knows of no BOM leaves it in the text, and so writes it back.
        self._encoding = json.detect_encoding(self._data).removesuffix("-sig")
        if self._encoding in ("utf-16", "utf-32"):
            self._encoding += "-le" if self._data.startswith(b"\xff") else "-be"
        self.stored = self._data.decode(self._encoding)
        # Models do not reproduce blank lines at the ends, so those are kept for them.
        self.text = plain.strip("\n")
        self._before, _, self._after = plain.partition(self.text) if self.text else ("", "", "\n")

    def as_stored(self, text: str) -> str:
        """Return `text` with the file's BOM and line ends. An unchanged line keeps its own end."""
        bom = _BOM if self.stored.startswith(_BOM) else ""
        old = _LINE.findall(self.stored.removeprefix(bom))
        ends = [line[len(line.rstrip("\r\n")) :] for line in old]
        usual = max(counts := Counter(filter(None, ends)), key=counts.__getitem__, default="\n")
        plain = self._before + re.sub(r"\r\n?", "\n", text).strip("\n") + self._after
        new = _LINE.findall(plain.replace("\n", usual))
        if len(counts) > 1:
            alike = [re.sub(r"[\r\n]+", usual, line) for line in old]
            for was, now, size in difflib.SequenceMatcher(None, alike, new).get_matching_blocks():
                new[now : now + size] = old[was : was + size]
        return bom + "".join(new)

    def diff(self, stored: str) -> str:
        """Return the changes in the form that `patch -p1` and `git apply` read."""
        name = self.path.as_posix() + ("\t" if " " in str(self.path) else "")
        names = (name, name) if self.path.is_absolute() else (f"a/{name}", f"b/{name}")
        lines = (io.StringIO(text, newline="\n").readlines() for text in (self.stored, stored))
        return "".join(
            line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
            for line in difflib.unified_diff(next(lines), next(lines), *names)
        )

    def check_writable(self) -> None:
        # Replacing a file needs no permission on the file itself, so that is checked by hand.
        if not (os.access(self.path, os.W_OK) and self.path.stat().st_mode & 0o222):
            raise BadInput(f"{self.path} is read-only. Make it writable, or drop --write.")
        try:
            _storage.check_writable(self.path.resolve())
        except OSError as error:
            raise BadInput(
                f"Cannot write in the folder of {self.path}: {error.strerror}. Drop --write."
            ) from error

    def replace(self, stored: str) -> None:
        """Write the file in one step, unless something else has changed it since it was read."""
        real = self.path.resolve()  # A link stays a link.
        try:
            if not real.is_file() or real.read_bytes() != self._data:
                raise CheckFailed(
                    f"{self.path} changed while the model was writing, so it was left alone. "
                    "The diff is against the text that was read."
                )
            status = real.stat()
            with _storage.replacing(real) as scratch:
                scratch.touch(stat.S_IRUSR | stat.S_IWUSR)
                scratch.write_bytes(stored.encode(self._encoding))
                if sys.platform != "win32":
                    with suppress(PermissionError):
                        os.chown(scratch, status.st_uid, status.st_gid)
                shutil.copystat(real, scratch)
                os.utime(scratch)
        except OSError as error:
            raise EnvironmentFailure(
                f"Cannot write {self.path}: {error.strerror}. The file is as it was."
            ) from error
