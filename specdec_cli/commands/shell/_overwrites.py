"""Refuses a command line on which a file that is written is also read, or is written twice.

It works on the parsed options, so it covers every command: a path is an input unless its option is
in `_WRITTEN`.
"""

import os
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._textfiles import standard_stream

_WRITTEN = {"trace": "--trace", "session": "--session", "exports": "--export", "lines": "--output"}
_READ = {
    "files": "the prompt file",
    "prompts": "the prompt set",
    "predict": "the prediction",
    "json_schema": "the schema",
    "messages": "the conversation",
}
_CHECKPOINT_FILES = ("*.safetensors*", "*config.json", "tokenizer.json", "chat_template.*")


@dataclass(frozen=True)
class _File:
    name: str  # As a message calls it.
    identity: object  # Equal for all links to one file; None for a pipe or a device.
    size: int = 0
    read_first: bool = False  # Read whole before the answer starts, so appending to it is safe.
    only_a_hint: bool = False  # It changes no token, so it may be empty.
    appends: bool = False


def refuse_overwrites(values: Mapping[str, Any]) -> None:
    """`values` are a command's options, by the names of its parameters."""
    written = [
        (flag, path)
        for key, flag in _WRITTEN.items()
        for path in dict.fromkeys(_paths(values.get(key)))
        if not (key == "trace" and standard_stream(path))  # That trace shares the stream.
    ]
    outputs = [_at(f"{flag} {path}", path) for flag, path in written]
    if values.get("save"):
        from specdec_cli.config._profiles import profile_path_for

        outputs.append(_at(f"--save {values['save']}", profile_path_for(values["save"])))
    streams = [each for name in ("stdout", "stderr") if (each := _stream(name)).identity]
    if not outputs and not streams:
        return

    inputs = list(_inputs(values))
    for place, output in enumerate(outputs):
        for other in [*inputs, *streams, *outputs[:place]]:
            if output.identity and output.identity == other.identity:
                raise BadInput(
                    f"{output.name} would write over {other.name}, which is the same file. "
                    "Nothing was written; choose another name."
                )
    for flag, path in written:
        if _is_model(path):  # This also covers a draft that no option names.
            raise BadInput(f"{flag} {path} would write over a model. Choose another name.")
    for stream in streams:
        for other in inputs:
            if stream.identity == other.identity and not _may_receive(other, stream):
                emptied = "" if other.size else " The shell has emptied it, if you wrote `>`."
                raise BadInput(
                    f"{stream.name} is redirected to {other.name}, which this run reads.{emptied} "
                    "Redirect it to another file."
                )


def is_same(one: Path | None, other: Path) -> bool:
    return one is not None and _at("", one).identity == _at("", other).identity


def _may_receive(source: _File, stream: _File) -> bool:
    """An answer may be added to its prompt, unless `>` has already emptied that."""
    return source.read_first and (source.size > 0 or stream.appends or source.only_a_hint)


def _inputs(values: Mapping[str, Any]) -> Iterator[_File]:
    one_prompt = "prompt" in values and not values.get("prompts")
    yield replace(_stream("stdin"), read_first=one_prompt)
    for key, value in values.items():
        value = Path(value) if key == "json_schema" and value else value
        # A baseline is read whole first, so a run may replace it with its own export.
        rolls = key == "baseline" and any(
            is_same(value, each) for each in _paths(values["exports"])
        )
        for path in [] if key in _WRITTEN or rolls else _paths(value):
            role = _READ.get(key, f"the {key}")
            if str(path) != "-":
                file = _at(f"{role} {path}", path)
                read_first, only_a_hint = key in ("files", "predict"), key == "predict"
                yield replace(file, read_first=read_first, only_a_hint=only_a_hint)
    if "target" in values:
        with suppress(BadInput):  # The command itself says what is wrong with a name.
            yield from _model_inputs(values)


def _model_inputs(values: Mapping[str, Any]) -> Iterator[_File]:
    from specdec_cli.config._profiles import DEFAULT_PROFILE, load_profile, profile_path_for
    from specdec_cli.config._settings import DRAFT_KEYWORDS, Settings
    from specdec_cli.models._reference import LocalReference, parse_reference
    from specdec_cli.models._resolve import on_disk
    from specdec_cli.models.gguf._shards import shard_names

    targets = [values["target"]] if values["target"] else []
    drafts = [each for each in (values.get("draft"), *(values.get("drafts") or ())) if each]
    if name := values.get("profile") or (None if targets else DEFAULT_PROFILE):
        profile = load_profile(name)
        # `tune --profile mine --save mine` carries the profile's settings over.
        if not (values.get("save") and profile_path_for(values["save"]) == profile.path):
            yield _at(f"the profile {profile.path}", profile.path)
        for key, path in profile.named_files.items():
            yield _at(f"the profile's {key} {path}", path)
        settings = Settings.partial(profile.values)
        targets, drafts = targets or [*settings.target], drafts or [*settings.draft]
    for source in [*targets, *(each for each in drafts if each.lower() not in DRAFT_KEYWORDS)]:
        first = on_disk([source], "target" if source in targets else "draft")
        files = [first.with_name(shard) for shard in shard_names(first.name)] if first else []
        if isinstance(reference := parse_reference(source), LocalReference):
            files += [file for each in _CHECKPOINT_FILES for file in reference.path.glob(each)]
        yield from (_at(f"the model's file {file}", file) for file in files)


def _paths(value: Any) -> list[Path]:
    given = value if isinstance(value, list | tuple) else [value]
    return [each for each in given if isinstance(each, Path)]


def _at(name: str, path: Path) -> _File:
    try:
        return _described(name, path.stat())
    except (OSError, ValueError):  # Two names for a file that is still to be made.
        return _File(name, os.path.normcase(os.path.realpath(path)))


def _stream(name: str) -> _File:
    try:
        descriptor = getattr(sys, name).fileno()
        file = _described(name, os.fstat(descriptor))
    except (OSError, ValueError, AttributeError):
        return _File(name, None)
    if sys.platform != "win32":
        import fcntl

        file = replace(file, appends=bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND))
    return file


def _described(name: str, status: os.stat_result) -> _File:
    identity = (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return _File(name, identity, status.st_size)


def _is_model(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) == b"GGUF"
    return False
