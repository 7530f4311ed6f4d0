"""The prompts of a benchmark: from a prompt set, or the built-in suite."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter, SilentReporter
from specdec_cli._textfiles import read_text
from specdec_cli.chat._messages import Message, listed
from specdec_cli.config._prompt_set import Entry, entries_in
from specdec_cli.config._settings import Request
from specdec_cli.datasets._prompt_format import PromptFormat

MAX_FILE_BYTES = 32 * 2**20
MAX_PROMPTS = 50_000
MAX_CATEGORY_LENGTH = 80
DEFAULT_CATEGORY = "general"

# What a record may say for itself. How to decode is the benchmark's to say, alike for all.
_PROMPT_FIELDS = ("tools", "template_vars", "reasoning", "raw")

AnyRequest = TypeVar("AnyRequest", bound=Request)


@dataclass(frozen=True)
class Prompt:
    category: str
    messages: list[Message]  # All that comes before the model's first answer.
    later_turns: tuple[str, ...] = ()  # What the user says after each answer.
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        own = [self.values] if self.values else []
        text = json.dumps([self.messages, self.later_turns, *own], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def request(self, given: AnyRequest) -> AnyRequest:
        """What to encode this prompt with: the record's own values, where none were `given`."""
        own = {name: self.values[name] for name in self.values.keys() - given.model_fields_set}
        variables = self.values.get("template_vars", {}) | given.template_vars
        return given.changed(**own | {"template_vars": variables}) if self.values else given


def load_prompts(
    path: Path | None,
    limit: int | None,
    reporter: Reporter | None = None,
    prompt_format: str | None = None,
) -> list[Prompt]:
    """At most `limit` prompts, spread over the categories and kept in the file's order.

    No path means the built-in suite: one prompt of each category, unless `limit` asks for more.
    """
    reporter = reporter or SilentReporter()
    form = None if prompt_format is None else PromptFormat(prompt_format)
    if path is None and form:
        raise BadInput("--prompt-format needs --prompts, whose records it is filled from.")
    if path is None:
        suite = resources.files(__package__).joinpath("_suite.yaml").read_text("utf-8")
        prompts = _parse(suite, "suite.yaml", reporter)
        limit = limit or len({prompt.category for prompt in prompts})
    else:
        text = read_text(path, limit=MAX_FILE_BYTES, what="prompt set")
        prompts = _parse(text, str(path), reporter, form)
    return _spread(prompts, limit)


def _parse(
    text: str, name: str, reporter: Reporter, form: PromptFormat | None = None
) -> list[Prompt]:
    lines = (line[0] for line in re.finditer(r".+\n?|\n", text))
    unused: set[str] = set()
    entries = islice(entries_in(lines, name, reporter, form, lenient=True), MAX_PROMPTS + 1)
    prompts = [_prompt(entry, unused) for entry in entries]
    if len(prompts) > MAX_PROMPTS:
        raise BadInput(f"{name} holds more than the limit of {MAX_PROMPTS:,} prompts. Split it.")
    if unused:
        reporter.notice(
            f"{name}: every prompt is decoded with the same settings, so the records' own "
            f"{listed(sorted(unused))} are not used."
        )
    spellings: dict[str, str] = {}
    return [
        replace(prompt, category=spellings.setdefault(prompt.category.casefold(), prompt.category))
        for prompt in prompts
    ]


def _prompt(entry: Entry, unused: set[str]) -> Prompt:
    if entry.error:
        raise entry.error
    assert entry.question
    messages, values = entry.question.messages, dict(entry.question.values)
    if system := values.pop("system", None):
        messages = [{"role": "system", "content": system}, *messages]
    own = {name: values.pop(name) for name in _PROMPT_FIELDS if name in values}
    unused.update(values, ["prediction"] if entry.question.prediction else [])
    return Prompt(_category(entry.category, entry.where), messages, entry.later_turns, own)


def _category(value: object, where: str) -> str:
    if value is None or isinstance(value, str | int):
        name = " ".join(unicodedata.normalize("NFC", str("" if value is None else value)).split())
        if len(name) <= MAX_CATEGORY_LENGTH and not re.search(r"[\ud800-\udfff]", name):
            return name or DEFAULT_CATEGORY
    raise BadInput(f"{where}: `category` should be text of up to {MAX_CATEGORY_LENGTH} characters.")


def _spread(prompts: list[Prompt], limit: int | None) -> list[Prompt]:
    """The first of each category, then the second of each, and so on."""
    seen: Counter[str] = Counter()
    ranked = []
    for index, prompt in enumerate(prompts):
        seen[prompt.category] += 1
        ranked.append((seen[prompt.category], index))
    return [prompts[index] for index in sorted(index for _, index in sorted(ranked)[:limit])]
