"""`--prompt-format`: a text whose `{name}` stands for a field of each record."""

import json
import re
from collections.abc import Mapping

from specdec_cli._errors import BadInput
from specdec_cli.datasets._tables import folded_key

_FIELD = r"""\{\s*(?P<name>[^{}"'\s][^{}"\n]*)\}"""
_MOST_LISTED = 20


class PromptFormat:
    """A parsed format. Braces that name no field are text, and Python's `{{` works too."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._pattern = re.compile(rf"\{{\{{|\}}\}}|{_FIELD}" if "{{" in text else _FIELD)
        names = (found["name"] for found in self._pattern.finditer(text))
        self.fields = tuple(dict.fromkeys(folded_key(name) for name in names if name))
        if not self.fields:
            raise BadInput(
                "--prompt-format names no field, so all prompts would be the same. "
                "Put a field's name in single braces, as in 'Label this: {text}'."
            )

    def fill(self, record: Mapping[str, object], where: str) -> str:
        values = {folded_key(key): _as_text(value) for key, value in record.items()}
        if missing := [name for name in self.fields if name not in values]:
            present = ", ".join(f"`{key:.40}`" for key in list(record)[:_MOST_LISTED]) or "none"
            raise BadInput(
                f"{where} has no field `{missing[0]}`, which --prompt-format names. "
                f"Its fields are {present}."
            )
        if not any(values[name].strip() for name in self.fields):
            raise BadInput(f"{where}: every field that --prompt-format names is empty.")
        return self._pattern.sub(
            lambda found: values[folded_key(found["name"])] if found["name"] else found[0][0],
            self.text,
        )


def _as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
