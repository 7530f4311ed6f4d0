"""Finds, lists and saves profiles: the shipped ones, and the user's, which win on a shared name."""

import re
from collections.abc import Mapping
from pathlib import Path

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._reporter import Reporter
from specdec_cli._storage import home, replacing
from specdec_cli._yaml import dump_yaml
from specdec_cli.config._profile_format import VERSION, Profile, anchored_sources, read_profile
from specdec_cli.config._settings import Settings
from specdec_cli.models._reference import path_from

__all__ = [
    "DEFAULT_PROFILE",
    "Profile",
    "list_profiles",
    "load_profile",
    "profile_path_for",
    "save_profile",
]

DEFAULT_PROFILE = "smollm2"
_SUFFIXES = (".yaml", ".yml")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def load_profile(name_or_file: str) -> Profile:
    text = name_or_file.strip()
    if text.lower().endswith(_SUFFIXES) or re.search(r"[/\\]", text):
        return read_profile(path_from(text))
    known = _known_paths()
    if text.lower() not in known:
        raise BadInput(
            f"There is no profile named {text!r}. Choose from {', '.join(known)}, "
            "or give the path of a .yaml file."
        )
    return _read(known[text.lower()])


def list_profiles(reporter: Reporter) -> list[Profile]:
    profiles = []
    for path in _known_paths().values():
        try:
            profiles.append(_read(path))
        except BadInput as error:
            reporter.notice(f"Skipped a profile: {error}")
    return profiles


def profile_path_for(name: str) -> Path:
    """Where the user's profile `name` is, or would be saved."""
    if not _NAME.fullmatch(name) or name.lower().endswith(_SUFFIXES):
        raise BadInput(
            f"{name!r} cannot name a profile. Use up to 64 letters, digits, dots, dashes and "
            "underscores, starting with a letter or digit, and no file extension."
        )
    return _paths_in(_user_folder()).get(name.lower(), _user_folder() / f"{name}.yaml")


def save_profile(name: str, values: Mapping[str, object], description: str) -> Path:
    """Write `values`, which are keys of Settings, replacing the user's profile of that name."""
    path = profile_path_for(name)
    validated = Settings.partial(values)
    document: dict[str, object] = {"version": VERSION, "description": description}
    for key in values:
        value = getattr(validated, key)
        if key in ("target", "draft"):
            sources = anchored_sources(key, value, Path.cwd())
            value = sources[0] if len(sources) == 1 else sources
        document[key] = value
    try:
        with replacing(path) as scratch:
            scratch.write_text(dump_yaml(document), encoding="utf-8")
    except OSError as error:
        raise EnvironmentFailure(
            f"Cannot write {path}: {error.strerror or error}. "
            "Set SPECDEC_HOME to a writable folder."
        ) from error
    return path


def _read(path: Path) -> Profile:
    return read_profile(path, shipped=path.parent == _shipped_folder())


def _known_paths() -> dict[str, Path]:
    paths = _paths_in(_shipped_folder()) | _paths_in(_user_folder())
    return {name: paths[name] for name in sorted(paths, key=lambda n: (n != DEFAULT_PROFILE, n))}


def _paths_in(folder: Path) -> dict[str, Path]:
    return {
        path.stem.lower(): path
        for path in sorted(folder.glob("[!.]*"), reverse=True)
        if path.suffix.lower() in _SUFFIXES
    }


def _user_folder() -> Path:
    return home() / "profiles"


def _shipped_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "_shipped_profiles"
    return in_wheel if in_wheel.is_dir() else package.parent / "profiles"
