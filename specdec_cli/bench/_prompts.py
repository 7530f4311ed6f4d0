"""Prompt sets: JSONL, YAML, text with a prompt a line, or the built-in suite."""

import difflib
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import resources
from itertools import islice
from pathlib import Path

from specdec_cli._errors import BadInput
from specdec_cli._json import without_repeats
from specdec_cli._textfiles import read_text
from specdec_cli._yaml import YamlMapping, load_yaml
from specdec_cli.prompting._messages import Message, parse_messages

MAX_FILE_BYTES = 32 * 2**20
MAX_PROMPTS = 50_000
MAX_TURNS = 100
MAX_CATEGORY_LENGTH = 80
DEFAULT_CATEGORY = "general"

_CONTENT_KEYS = ("prompt", "messages", "turns")
_KEYS = (*_CONTENT_KEYS, "category")
_EXAMPLE = '{"prompt": "Name three rivers.", "category": "qa"}'
_STARTS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')

Record = tuple[object, str]  # What was read, and where.


@dataclass(frozen=True)
class Prompt:
    category: str
    messages: list[Message]  # All that comes before the model's first answer.
    later_turns: tuple[str, ...] = ()  # What the user says after each answer.

    @property
    def fingerprint(self) -> str:
        text = json.dumps([self.messages, self.later_turns], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def load_prompts(path: Path | None, limit: int | None) -> list[Prompt]:
    """At most `limit` prompts, spread over the categories and kept in the file's order.

    No path means the built-in suite: one prompt of each category, unless `limit` asks for more.
    """
    if path is None:
        suite = resources.files("specdec_cli.bench").joinpath("_suite.yaml").read_text("utf-8")
        prompts = _parse(_yaml_records(suite, "suite"), "suite")
        limit = limit or len({prompt.category for prompt in prompts})
    else:
        text = read_text(path, limit=MAX_FILE_BYTES, what="prompt set")
        prompts = _parse(_records(text, path), str(path))
    return _spread(prompts, limit)


def _records(text: str, path: Path) -> Iterator[Record]:
    name, suffix = str(path), path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        raise BadInput(
            f"{name}: tables are not read as prompt sets. Save it as .jsonl, with lines such as "
            f"{_EXAMPLE}, or as .txt with one prompt a line."
        )
    if suffix in (".yaml", ".yml"):
        return _yaml_records(text, name)
    if suffix in (".jsonl", ".ndjson", ".json") or _STARTS_AS_JSON.match(text):
        return _json_records(text, name)
    return ((line[0].strip(), name) for line in re.finditer(r"\S[^\n]*", text))


def _json_records(text: str, name: str) -> Iterator[Record]:
    """One value after another, so a record may span lines and a list may hold them all."""
    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
    next_value = re.compile(r"[^\s\ufeff]")  # Joined files keep a byte order mark each.
    line, start, end = 1, 0, 0
    while found := next_value.search(text, end):
        line += text.count("\n", start, found.start())
        start, where = found.start(), f"{name}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise BadInput(
                f"{where}: not valid JSON ({error.msg}: line {error.lineno}, "
                f"column {error.colno}).\nWrite one record a line, such as {_EXAMPLE}."
            ) from error
        except ValueError as error:
            raise BadInput(f"{where}: {error}") from error
        except RecursionError as error:
            raise BadInput(f"{where} is nested too deeply. Write it like {_EXAMPLE}.") from error
        yield from _items(value, name, where)


def _yaml_records(text: str, name: str) -> Iterator[Record]:
    document = load_yaml(text, name)
    if isinstance(document, str):
        raise BadInput(f"{name} holds no list. Start each prompt with `- `, or name the file .txt.")
    return iter(()) if document is None else _items(document, name, name)


def _items(value: object, name: str, where: str) -> Iterator[Record]:
    if isinstance(value, dict) and list(value) == ["prompts"]:
        value = value["prompts"]
    if not isinstance(value, list):
        yield value, where
        return
    for number, item in enumerate(value, start=1):
        if isinstance(item, YamlMapping) and item:
            yield item, f"{name}, line {min(item.lines.values())}"
        else:
            yield item, f"{where}, item {number}"


def _parse(records: Iterator[Record], name: str) -> list[Prompt]:
    prompts = [_prompt(record, where) for record, where in islice(records, MAX_PROMPTS + 1)]
    if not prompts:
        raise BadInput(f"{name} holds no prompts. Add some, or leave --prompts out.")
    if len(prompts) > MAX_PROMPTS:
        raise BadInput(f"{name} holds more than the limit of {MAX_PROMPTS:,} prompts. Split it.")
    spellings: dict[str, str] = {}
    return [
        replace(prompt, category=spellings.setdefault(prompt.category.casefold(), prompt.category))
        for prompt in prompts
    ]


def _prompt(record: object, where: str) -> Prompt:
    if isinstance(record, str):
        record = {"prompt": record}
    if not isinstance(record, dict):
        raise BadInput(f"{where}: expected a record such as {_EXAMPLE}.")
    fields = _known_fields(record, where)
    category = _category(fields.get("category"), where)
    given = [key for key in _CONTENT_KEYS if fields.get(key) is not None]
    if len(given) != 1:
        raise BadInput(
            f"{where}: give exactly one of `prompt`, `messages` and `turns`, as in {_EXAMPLE}."
        )
    key, content = given[0], fields[given[0]]
    if key == "messages":
        return Prompt(category, parse_messages(content, where))
    turns = content if key == "turns" and isinstance(content, list) else [content]
    if not 1 <= len(turns) <= MAX_TURNS:
        raise BadInput(f"{where}: `turns` should hold from 1 to {MAX_TURNS} texts.")
    if not all(isinstance(turn, str) and turn.strip() for turn in turns):
        raise BadInput(f"{where}: `{key}` should hold text that is not blank, as in {_EXAMPLE}.")
    first, *later = parse_messages([{"role": "user", "content": turn} for turn in turns], where)
    return Prompt(category, [first], tuple(message["content"] for message in later))


def _known_fields(record: dict[str, object], where: str) -> dict[str, object]:
    """Data sets carry keys of their own, so only a near miss of one of ours is a mistake."""
    fields: dict[str, object] = {}
    others = []
    for key, value in record.items():
        folded = key.strip().lower()
        if folded in fields:
            raise BadInput(f"{where}: the key `{folded}` is there twice. Keep only one.")
        if folded in _KEYS:
            fields[folded] = value
        else:
            others.append(folded)
    has_content = any(key in fields for key in _CONTENT_KEYS)
    wanted = [key for key in (("category",) if has_content else _KEYS) if key not in fields]
    for key in others:
        nearest = difflib.get_close_matches(key, wanted, n=1, cutoff=0.75)
        if nearest and abs(len(key) - len(nearest[0])) <= 2:  # Not `subcategory` or `category_id`.
            raise BadInput(f"{where}: unknown key `{key}`. Did you mean `{nearest[0]}`?")
    return fields


def _category(value: object, where: str) -> str:
    if value is None or isinstance(value, str | int):
        name = " ".join(str("" if value is None else value).split())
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
