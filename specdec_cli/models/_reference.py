"""Parses what a user writes for MODEL."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from specdec_cli._errors import BadInput

Role = Literal["target", "draft", "any"]  # "any" is a model to fetch or remove, but not to run.
# For a reference that names no quantization, the best first.
DEFAULT_QUANTS: dict[Role, tuple[str, ...]] = {
    "target": ("Q4_K_M", "Q8_0"),
    "draft": ("Q8_0", "Q4_K_M"),
    "any": ("Q4_K_M", "Q8_0"),
}

_FORMS = "path/to/file.gguf, owner/repo:QUANT, owner/repo/file.gguf or path/to/folder:QUANT"
_NAME = r"\w(?:[\w.-]{0,94}\w)?"
_REPO = rf"(?P<repo>{_NAME}/{_NAME})"
_FILE = r"(?P<file>[^:\\]+\.(?i:gguf))"
_REVISION = r"(?P<revision>refs/pr/[0-9]+|[\w.%+-]{1,200})"
_ON_HUB = re.compile(rf"{_REPO}(?:@{_REVISION})?(?:/{_FILE})?/?", re.ASCII)
_WEB_PAGE = re.compile(rf"{_REPO}/(?:blob|resolve|tree)/{_REVISION}(?:/{_FILE})?/?", re.ASCII)
_HUB_PREFIX = re.compile(r"hf://|(?:https?://)?(?:huggingface|hf)\.co/")
_QUANT_SUFFIX = re.compile(r"(.+):\s*([A-Za-z0-9_-]{1,32})")
_PLAINLY_LOCAL = re.compile(r"[./~]|[A-Za-z]:/|.*\\")


@dataclass(frozen=True)
class LocalReference:
    path: Path
    quant: str | None


@dataclass(frozen=True)
class HubReference:
    repo: str
    revision: str
    file: str | None
    quant: str | None


Reference = LocalReference | HubReference


def parse_reference(source: str, base: Path = Path()) -> Reference:
    """What `source` names. Relative paths start at `base`, and need not exist."""
    text = source.strip()
    if not 0 < len(text) < 4096 or re.search(r"[\x00-\x1f]", text):
        raise _malformed(source)
    if _exists(path_from(text, base)):
        return LocalReference(path_from(text, base), None)

    suffixed = _QUANT_SUFFIX.fullmatch(text)
    place, quant = (suffixed[1].rstrip(), suffixed[2].upper()) if suffixed else (text, None)
    if quant and place.lower().endswith(".gguf"):
        raise BadInput(f"{text}: a GGUF file has its quantization already. Drop :{quant}.")
    if prefix := _HUB_PREFIX.match(place):
        address = place[prefix.end() :].partition("?")[0]
        found = _WEB_PAGE.fullmatch(address) or _ON_HUB.fullmatch(address)
    elif "://" in place:
        raise BadInput(f"{text}: only Hugging Face addresses are fetched. Download the file first.")
    elif _is_local(place, base):
        return LocalReference(path_from(place, base), quant)
    else:
        found = _ON_HUB.fullmatch(place)
    if not found:
        raise _malformed(source)

    revision, file = unquote(found["revision"] or "main"), found["file"]
    # Each of these becomes a path in the cache.
    if re.search(r"--|\.\.", found["repo"]) or not all(map(stays_inside, (revision, file or "x"))):
        raise _malformed(source)
    return HubReference(found["repo"], revision, file, quant)


def anchored(source: str, base: Path) -> str:
    """`source` with a local path made absolute, so that it means the same from any folder."""
    reference = parse_reference(source, base)
    if isinstance(reference, HubReference):
        return source.strip()
    return f"{reference.path}:{reference.quant}" if reference.quant else str(reference.path)


def names_hub_file(text: str) -> bool:
    """Whether `text` has the form owner/repo/file.gguf."""
    found = _ON_HUB.fullmatch(text)
    return bool(found and found["file"] and not found["revision"])


def names_repository(text: str) -> bool:
    return bool(re.fullmatch(_REPO, text, re.ASCII))


def stays_inside(relative: str) -> bool:
    """Whether a /-separated name is safe to join to a folder on any system."""
    return not re.search(r"[\\:\x00]", relative) and all(
        part not in ("", ".", "..") and len(part) < 256 for part in relative.split("/")
    )


def _is_local(place: str, base: Path) -> bool:
    if _PLAINLY_LOCAL.match(place) or _exists(path_from(place, base)):
        return True
    parts = place.rstrip("/").split("/")
    if "@" in place:
        return False
    if place.lower().endswith(".gguf"):
        # a/b/c.gguf could be either; a folder called `a` settles it.
        return not _ON_HUB.fullmatch(place) or len(parts) < 3 or _exists(base / parts[0])
    return len(parts) > 2


def path_from(text: str, base: Path = Path()) -> Path:
    # Unlike Path's method, this leaves an unknown ~user alone.
    return (base / os.path.expanduser(text)).absolute()  # noqa: PTH111


def _exists(path: Path) -> bool:
    # Unlike Path's method, this does not raise for a name that is too long.
    return os.path.exists(path)  # noqa: PTH110


def _malformed(source: str) -> BadInput:
    return BadInput(
        f"{source[:200]!r} is not a file, a folder or a model on the hub. Write {_FORMS}."
    )
