"""A model on this machine: a GGUF file, or a folder of safetensors to convert."""

import os
from pathlib import Path

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.models._reference import LocalReference
from specdec_cli.models.convert._safetensors import INDEX_FILE, SINGLE_FILE
from specdec_cli.models.convert._store import path_for_folder
from specdec_cli.models.gguf._shards import shard_names


class LocalSource:
    def __init__(self, reference: LocalReference, quant: str) -> None:
        self._reference = reference
        self._path = reference.path
        self._quant = quant

    def problem(self) -> str | None:
        """Why the path cannot be a model, as far as names alone show."""
        path = self._path
        if not os.path.exists(path):  # noqa: PTH110 (Path's method raises on odd names)
            return f"The model {path} does not exist.\nCheck the path."
        if not path.is_dir():
            if self._reference.quant:
                return f"{path} is a file, and :QUANT is for folders.\nDrop :{self._quant}."
            return None
        if not os.access(path, os.R_OK | os.X_OK):
            return f"The folder {path} cannot be read.\nCheck its permissions."
        if (path / SINGLE_FILE).exists() or (path / INDEX_FILE).exists():
            return None
        inside = min(path.glob("*.gguf"), default=None)
        return f"{path} is a folder with no {SINGLE_FILE} to convert.\n" + (
            f"Name a GGUF file in it, such as {inside}." if inside else "Name a GGUF file."
        )

    def ready(self) -> Path | None:
        if self.problem():
            return None
        if not self._path.is_dir():
            return self._path.with_name(shard_names(self._path.name)[0])
        converted = path_for_folder(self._path, self._quant)
        return converted if converted.is_file() else None

    def needs_no_request(self) -> bool:
        return not self.problem()

    def obtain(self, *, offline: bool, reporter: Reporter) -> Path:
        if problem := self.problem():
            raise BadInput(problem)
        from specdec_cli.models.convert._convert import convert

        destination = path_for_folder(self._path, self._quant)
        name = self._path.resolve().name
        convert(self._path, self._quant, destination, name=name, reporter=reporter)
        return destination
