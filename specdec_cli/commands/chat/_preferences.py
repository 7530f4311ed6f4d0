"""What `/set` can change and `/show` lists."""

import difflib
from collections.abc import Iterator

from specdec_cli._errors import BadInput
from specdec_cli.config._settings import Request, first_problem

# The fields of a request, with the values that completion offers.
_FIELDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("temperature", "top_k", "top_p", "min_p", "repeat_penalty"), ()),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "seed", "max_tokens", "stop"), ()),
    "reasoning": ("show", "hide", "off"),
    "reasoning_budget": (),
    "draft_tokens": ("auto",),
}
_SWITCHES = ("show_guesses", "summary")
CHOICES = {**_FIELDS, **dict.fromkeys(_SWITCHES, ("on", "off")), "format": ("json", "default")}
# Ollama's words, and the short names of flags.
_NAMES = {
    "temp": "temperature",
    "num_predict": "max_tokens",
    "n": "max_tokens",
    "k": "draft_tokens",
}
_PHRASES = {
    "think": "reasoning show",
    "nothink": "reasoning off",
    "verbose": "summary on",
    "quiet": "summary off",
    "noformat": "format default",
}


class Preferences:
    """They last for one chat, and are not saved with the conversation."""

    def __init__(self, request: Request, *, show_guesses: bool, summary: bool) -> None:
        self.request = self._at_start = request
        self.switches = {"show_guesses": show_guesses, "summary": summary}

    def set(self, words: str) -> str:
        """Take `NAME VALUE`, and return a sentence that confirms it."""
        words = _PHRASES.get(words.lower(), words).removeprefix("parameter ")
        typed, _, value = words.replace("=", " ", "=" in words.partition(" ")[0]).partition(" ")
        name, value = typed.lower().lstrip("-").replace("-", "_"), value.strip()
        name = _NAMES.get(name, name)
        if name not in CHOICES:
            near = difflib.get_close_matches(name[:80], CHOICES, 1)
            hint = f"Did you mean {near[0]}?" if near else "/show lists them."
            raise BadInput(f"A chat has no setting {typed}. {hint}")
        if not value:
            raise BadInput(f"/set {name} needs a value. It is {self._shown(name)} now.")
        if name in _FIELDS:
            self._set_field(name, value)
        elif (value := value.lower()) not in CHOICES[name]:
            raise BadInput(f"{name} should be {' or '.join(CHOICES[name])}, not {value!r}.")
        elif name == "format":
            start = self._at_start
            schema, grammar = (
                ({"type": "object"}, None)
                if value == "json"
                else (start.json_schema, start.grammar)
            )
            self.request = self.request.changed(json_schema=schema, grammar=grammar)
        else:
            self.switches[name] = value == "on"
        return f"{name} is {self._shown(name)}."

    def listed(self) -> Iterator[tuple[str, str]]:
        return ((name, self._shown(name)) for name in CHOICES)

    def _set_field(self, name: str, text: str) -> None:
        value = getattr(self._at_start, name) if text == "default" else text
        if text == "none" and name in ("seed", "reasoning_budget", "stop"):
            value = Request.model_fields[name].default
        if problem := first_problem({name: value}):
            raise BadInput(f"{name} {problem[1]}, not {text!r}.")
        self.request = self.request.changed(**{name: value})

    def _shown(self, name: str) -> str:
        if name in self.switches:
            return "on" if self.switches[name] else "off"
        if name == "format":
            is_json = self.request.json_schema is not None
            return "json" if is_json else "grammar" if self.request.grammar else "text"
        value = getattr(self.request, name)
        if name == "stop":
            return ", ".join(map(repr, value)) or "none"
        return "none" if value is None else str(value)
