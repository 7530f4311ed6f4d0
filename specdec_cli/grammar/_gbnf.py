"""From llama.cpp's GBNF to llguidance's Lark, with each rule on the line where it began.

llguidance's own converter loses the lines, keeps `.` from matching a line break, and leaves
rules to a greedy lexer, under which `word "s"` can never end. Here a grammar is either one
regular expression, or is parsed character by character: both allow exactly what llama.cpp does.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from specdec_cli._errors import BadInput

_PARTS = re.compile(
    r"""(?P<skip>\s+|\#.*)
    |(?P<head>[\w-]+)[ \t]*::=
    |(?P<name>[\w-]+)
    |(?P<text>"(?:[^"\\]|\\.)*")
    |(?P<set>\[(?:[^\]\\]|\\.)*\])
    |(?P<token>!?<[^<>\s]+>)
    |(?P<repeat>[*+?]|\{\s*\d+\s*(?:,\s*\d*\s*)?\})
    |(?P<sign>[()|.])
    |(?P<stray>.)""",
    re.VERBOSE | re.ASCII,
)
_CHARACTER = re.compile(r"\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\.|.", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"} | {sign: sign for sign in '"\\[]-'}


class _Part(NamedTuple):
    kind: str
    text: str
    line: int

    def refusal(self, cause: str) -> BadInput:
        return BadInput(f"The grammar is not valid GBNF at line {self.line}: {cause}.")


def is_gbnf(text: str) -> bool:
    return re.search(r"^[ \t]*[\w-]+[ \t]*::=", text, re.MULTILINE) is not None


def to_lark(text: str, special_tokens: Mapping[str, int] | None = None) -> str:
    """Without the model's `special_tokens`, the result is good only for finding faults."""
    rules = {
        name: [_numbered(part, special_tokens) for part in parts]
        for name, parts in _rules(text).items()
    }
    if "root" not in rules:
        raise BadInput("The grammar has no rule named root. A GBNF grammar begins there.")
    # Lark's capitals make a regular expression of a rule, which is much faster.
    regular = _regular(rules)
    regular = regular if "root" in regular else set()
    names = {name: f"{'R' if name in regular else 'r'}{at}" for at, name in enumerate(rules)}
    lines = [""] * (text.count("\n") + 1)
    for name, (head, *body) in rules.items():
        if lines[head.line - 1]:
            raise head.refusal(f"the rule {name} must begin a line")
        lines[head.line - 1] = f"{names[name]}: {_expression(head, body, names)}"
    return "\n".join([*lines, f"start: {names['root']}"])


def _rules(text: str) -> dict[str, list[_Part]]:
    rules: dict[str, list[_Part]] = {}
    rule = None
    for part in _parts(text):
        if part.kind == "stray":
            raise part.refusal(f"{part.text!r} is unexpected, or is never closed")
        if part.kind == "head":
            if part.text in rules:
                raise part.refusal(f"the rule {part.text} is there twice")
            rule = rules[part.text] = []
        if rule is None:
            raise part.refusal("a rule begins with its name and ::=")
        rule.append(part)
    return rules


def _parts(text: str) -> Iterator[_Part]:
    line = 1
    for found in _PARTS.finditer(text):
        if (kind := str(found.lastgroup)) != "skip":
            yield _Part(kind, found[kind], line)
        line += found[0].count("\n")


def _numbered(part: _Part, special_tokens: Mapping[str, int] | None) -> _Part:
    """Lark can exclude a token only by its number."""
    if not part.text.startswith("!") or re.fullmatch(r"!<\[\d+\]>", part.text):
        return part
    token = 0 if special_tokens is None else special_tokens.get(part.text[1:])
    if token is None:
        raise BadInput(f"The grammar names {part.text[1:]}, which is no token of the target's.")
    return part._replace(text=f"!<[{token}]>")


def _regular(rules: dict[str, list[_Part]]) -> set[str]:
    """The rules that reach neither a recursion nor a special token."""
    users: dict[str, list[str]] = {name: [] for name in rules}
    waiting = dict.fromkeys(rules, 0)
    for name, parts in rules.items():
        for part in parts:
            waiting[name] += part.kind in ("name", "token")
            if part.kind == "name":
                if part.text not in rules:
                    raise part.refusal(f"there is no rule named {part.text}")
                users[part.text].append(name)
    regular = [name for name in rules if not waiting[name]]
    for name in regular:
        for user in users[name]:
            waiting[user] -= 1
            if not waiting[user]:
                regular.append(user)
    return set(regular)


def _expression(head: _Part, body: list[_Part], names: dict[str, str]) -> str:
    groups: list[list[str]] = [[]]
    for part in body:
        items = groups[-1]
        if part.kind == "repeat":
            if not items or items[-1] == "|":
                raise part.refusal(f"{part.text} has nothing to repeat")
            items[-1] = f"({items[-1]}{''.join(part.text.split())})"
        elif part.text == "(":
            groups.append([])
        elif part.text == ")":
            if len(groups) == 1:
                raise part.refusal("this ) closes nothing")
            groups[-2].append(f"({_joined(groups[-1])})")
            groups.pop()
        else:
            items.append(names[part.text] if part.kind == "name" else _atom(part))
    if len(groups) > 1:
        raise head.refusal(f"a ( in the rule {head.text} is never closed")
    return _joined(groups[0])


def _joined(items: list[str]) -> str:
    return " ".join(items) or '""'


def _atom(part: _Part) -> str:
    if part.kind == "text":
        spellings = _CHARACTER.findall(part.text[1:-1])
        characters = (_character(each, part) for each in spellings)
        return f"({_joined([json.dumps(each, ensure_ascii=False) for each in characters])})"
    if part.kind == "set":
        return _set(part)
    if part.text.startswith("!"):
        return f"<[^{part.text[3:]}"
    return "/(?s:.)/" if part.text == "." else part.text


def _set(part: _Part) -> str:
    negated = part.text.startswith("[^")
    spellings = _CHARACTER.findall(part.text[1 + negated : -1])
    members, at = "", 0
    while at < len(spellings):
        is_range = at + 2 < len(spellings) and spellings[at + 1] == "-"
        bounds = spellings[at : at + 3 : 2] if is_range else [spellings[at]]
        members += "-".join(f"\\x{{{ord(_character(each, part)):x}}}" for each in bounds)
        at += 3 if is_range else 1
    if not members:
        raise part.refusal(f"{part.text} names no character")
    return f"/[{'^' * negated}{members}]/"


def _character(spelling: str, part: _Part) -> str:
    if len(spelling) == 1:
        return spelling
    if spelling[1:] in _ESCAPES:
        return _ESCAPES[spelling[1:]]
    code = int(spelling[2:] or "-1", 16)
    if not 0 <= code <= 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise part.refusal(f"{spelling} is not the escape of a character")
    return chr(code)
