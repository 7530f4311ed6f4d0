"""Reads and validates one profile file."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ByteSize, TypeAdapter, ValidationError

from specdec_cli._errors import BadInput
from specdec_cli._textfiles import read_text
from specdec_cli._yaml import YamlMapping, load_yaml, with_types
from specdec_cli.chat._tools import parse_tool_choice, parse_tools
from specdec_cli.config._settings import DRAFT_KEYWORDS, Settings, first_problem
from specdec_cli.grammar._reading import read_grammar, read_json_schema
from specdec_cli.models._reference import anchored, path_from

VERSION = 1
MAX_PROFILE_BYTES = 2**20
_FOR_ONE_RUN = ("explain", "stop_scope")
_SETTINGS = tuple(key for key in Settings.model_fields if key not in _FOR_ONE_RUN)
_KEYS = ("version", "description", "download_size", "draft_size", *_SETTINGS)
# No field says what type each value inside these has.
_FREE_FORM = ("template_vars", "tools", "tool_choice", "json_schema")
_RULE = re.compile(r"\n|::=|\w\w\s*:")  # No path holds these, and every grammar holds one.
# Short names that the flags also have.
_NEAREST = {"temp": "temperature", "model": "target", "k": "draft_tokens", "n": "max_tokens"}


@dataclass(frozen=True)
class Profile:
    name: str
    path: Path
    description: str
    shipped: bool
    download_bytes: int | None
    draft_bytes: int | None
    values: dict[str, object]  # only the settings that the file sets
    named_files: dict[str, Path]  # those that a schema or grammar was read from, by key


def read_profile(path: Path, *, shipped: bool = False) -> Profile:
    document = load_yaml(read_text(path, limit=MAX_PROFILE_BYTES, what="profile"), str(path))
    if not isinstance(document, YamlMapping):
        raise BadInput(
            f"The profile {path} is {'empty' if document is None else 'not a list of keys'}. "
            "Write one `key: value` a line, such as `target: owner/repo:Q4_K_M`."
        )
    entries = _Entries(document, path)
    entries.check_version()
    entries.check_keys()
    return Profile(
        name=path.stem,
        path=path.absolute(),
        description=entries.description(),
        shipped=shipped,
        download_bytes=entries.size("download_size"),
        draft_bytes=entries.size("draft_size"),
        values=entries.settings(),
        named_files=entries.named_files(),
    )


def names_draft_file(settings: Settings) -> bool:
    return settings.draft[0] not in DRAFT_KEYWORDS


def anchored_sources(key: str, sources: tuple[str, ...], base: Path) -> tuple[str, ...]:
    """The value of `target` or `draft`, with its relative paths starting at `base`."""
    if key == "draft" and len(sources) == 1 and sources[0].lower() in DRAFT_KEYWORDS:
        return (sources[0].lower(),)
    return tuple(anchored(source, base) for source in sources)


def _names_file(key: str, value: Any) -> bool:
    """Return whether a `json_schema` or `grammar` names a file, as their flags may."""
    if not isinstance(value, str) or not value.strip():
        return False
    is_schema_file = key == "json_schema" and not value.lstrip().startswith(("{", "["))
    return is_schema_file or (key == "grammar" and not _RULE.search(value))


def _as_setting(key: str, value: Any, base: Path) -> Any:
    file = path_from(value, base) if _names_file(key, value) else None
    match key, value:
        case "json_schema", str(text):
            return read_json_schema(str(file or text))
        case "grammar", str() if file:
            return read_grammar(file)
        case "tools", [*tools]:
            return parse_tools(tools, "the list")
        case "tool_choice", str() | dict():
            return parse_tool_choice(value, "it")
    return value


class _Entries:
    def __init__(self, document: YamlMapping, path: Path) -> None:
        self._path = path
        self._values: dict[str, Any] = {}
        self._lines: dict[str, int] = {}
        for written, value in document.items():
            key = written.strip().lower().replace("-", "_")
            earlier = self._lines.get(key)
            self._values[key], self._lines[key] = value, document.lines[written]
            if earlier:
                raise self._error(key, f"repeats line {earlier}. Keep one of them")

    def check_version(self) -> None:
        version = with_types(self._values.get("version", VERSION))
        if version in (VERSION, str(VERSION)):
            return
        if isinstance(version, int | float) and version > VERSION:
            raise self._error(
                "version", f"is {version}, and this specdec reads {VERSION}. Upgrade specdec-cli"
            )
        raise self._error("version", f"should be {VERSION}")

    def check_keys(self) -> None:
        for key in self._values:
            if key not in _KEYS:
                nearest = _NEAREST.get(key) or difflib.get_close_matches(key[:80], _KEYS, 1, 0)[0]
                raise self._error(key, f"is not a profile key. The nearest is `{nearest}`")

    def description(self) -> str:
        text = self._values.get("description") or ""
        if not isinstance(text, str):
            raise self._error("description", "should be text. Put it in quotes")
        return " ".join(text.split())

    def size(self, key: str) -> int | None:
        size = self._values.get(key)
        try:
            return None if size is None else int(TypeAdapter(ByteSize).validate_python(size))
        except (ValidationError, OverflowError):
            raise self._error(key, "should be a size, such as 2.5 GB") from None

    def named_files(self) -> dict[str, Path]:
        named = {key: value for key, value in self._values.items() if _names_file(key, value)}
        return {key: path_from(value, self._path.parent) for key, value in named.items()}

    def settings(self) -> dict[str, object]:
        given = {key: value for key, value in self._values.items() if key in _SETTINGS}
        for key in given.keys() & _FREE_FORM:
            given[key] = with_types(given[key])
        for key, value in given.items():
            try:
                given[key] = _as_setting(key, value, self._path.parent)
            except BadInput as error:
                raise self._error(key, f"is wrong: {str(error).rstrip('.')}") from None
        if found := first_problem(given):
            key, problem = found
            if given[key] is None:
                problem = "has no value. Give it one, or remove the line"
            raise self._error(key, problem.replace("a valid tuple", "text, or a list of texts"))
        validated = Settings.partial(given)
        values = {key: getattr(validated, key) for key in given}
        for key in values.keys() & {"target", "draft"}:
            try:
                values[key] = anchored_sources(key, values[key], self._path.parent)
            except BadInput as error:
                raise self._error(key, f"is wrong: {str(error).rstrip('.')}") from None
        return values

    def _error(self, key: str, problem: str) -> BadInput:
        return BadInput(f"{self._path}, line {self._lines[key]}: `{key}` {problem}.")
