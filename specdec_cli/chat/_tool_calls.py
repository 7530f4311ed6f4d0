"""How each family of models writes a call of a tool, and how to read one."""

import json
import re
import secrets
import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from specdec_cli.chat._thoughts import HARMONY

Tool = Mapping[str, Any]
ToolCall = dict[str, Any]  # As OpenAI's API writes it.
Call = tuple[str, dict[str, Any]]  # A name and its arguments.


@dataclass(frozen=True)
class ToolCallForm:
    name: str
    start: str  # What announces calls. Without it, only a whole answer can be one.
    end: str  # Without it, the calls run to the end of the answer.
    _opening: str
    closing: str
    separator: str | None = "\n"  # Between calls. None if an answer holds only one.

    def opening(self, function: str) -> str:
        """`opening + JSON arguments + closing` is read as a call, in every form."""
        return self._opening.replace("NAME", function)


_JSON_OPENING = '{"name": "NAME", "arguments": '
JSON = ToolCallForm(
    "json", "<tool_call>", "</tool_call>", f"<tool_call>\n{_JSON_OPENING}", "}\n</tool_call>"
)
XML = ToolCallForm("xml", JSON.start, JSON.end, JSON._opening, JSON.closing)
KEYS = ToolCallForm("keys", JSON.start, JSON.end, JSON._opening, JSON.closing)
LLAMA_3 = ToolCallForm("llama3", "", "", '{"name": "NAME", "parameters": ', "}", None)
MISTRAL = ToolCallForm("mistral", "[TOOL_CALLS]", "", "[TOOL_CALLS]NAME[ARGS]", "", "")
GEMMA_4 = ToolCallForm(
    "gemma4", "<|tool_call>", "<tool_call|>", "<|tool_call>call:NAME", "<tool_call|>", ""
)
CHANNEL = ToolCallForm(
    "harmony", "", "", "<|channel|>commentary to=functions.NAME json<|message|>", "", None
)
# What a template that writes the form must contain.
_SIGNS = (
    (CHANNEL, (HARMONY.before_content,)),
    (XML, ("<tool_call>", "<function=")),
    (KEYS, ("<tool_call>", "<arg_key>")),
    (JSON, ("<tool_call>",)),
    (GEMMA_4, (GEMMA_4.start,)),
    (MISTRAL, (MISTRAL.start,)),
    (LLAMA_3, ("<|start_header_id|>", '"parameters": ')),
)
PYTHON_TAG = "<|python_tag|>"


def call_form_of(template: str) -> ToolCallForm | None:
    if "<invoke name=" in template or "<tool_calls>" in template:  # Other forms inside the tag.
        return None
    return next((form for form, signs in _SIGNS if all(s in template for s in signs)), None)


def read_calls(text: str, form: ToolCallForm, tools: Sequence[Tool]) -> list[ToolCall]:
    """The calls in the text between a form's start and end. None unless all of it is calls."""
    functions = {tool["function"]["name"]: tool["function"] for tool in tools}
    text = text.strip()
    try:
        if text.startswith(("{", "[", PYTHON_TAG)):
            calls = _json_calls(text.removeprefix(PYTHON_TAG))
        else:
            calls = _READERS.get(form.name, _tagged_calls)(text, functions)
        # With no marker before it, JSON that names no tool is an ordinary answer.
        if not form.start and not all(name in functions for name, _ in calls):
            return []
        return [tool_call(name, arguments) for name, arguments in calls]
    except (ValueError, RecursionError):
        return []


def tool_call(name: object, arguments: object) -> ToolCall:
    if isinstance(arguments, str):
        arguments = json.loads(arguments.strip() or "{}")
    if not isinstance(name, str) or not name or not isinstance(arguments, dict):
        raise ValueError("not a call")
    text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
    text.encode()  # An escape for half of a character could not be sent on.
    # Mistral's templates take nine letters and digits, and nothing else.
    identity = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
    return {"id": identity, "type": "function", "function": {"name": name, "arguments": text}}


def _json_calls(text: str) -> list[Call]:
    """One object, several in a row, or a list of them."""
    calls = []
    while text := text.lstrip(" \t\n;,"):
        value, end = json.JSONDecoder(strict=False).raw_decode(text)
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict) or not isinstance(item.get("name"), str):
                raise ValueError("not a call")
            if item.keys() - {"name", "arguments", "parameters", "type", "id"}:
                raise ValueError("not a call")
            calls.append((item["name"], item.get("arguments", item.get("parameters")) or {}))
        text = text[end:]
    return calls


_FUNCTION = re.compile(r"<function=([^>\n]+)>(.*?)</function>\s*", re.DOTALL)
_PARAMETER = re.compile(r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>\s*", re.DOTALL)
_KEY_AND_VALUE = re.compile(
    r"\s*<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>\s*", re.DOTALL
)


def _tagged_calls(text: str, functions: Mapping[str, Tool]) -> list[Call]:
    """Qwen's `<function=f><parameter=x>1</parameter></function>`, or GLM's `f<arg_key>x...`."""
    if text.startswith("<function="):
        found = [(name, _pairs(_PARAMETER, body)) for name, body in _pairs(_FUNCTION, text)]
    elif (name := text.partition("<")[0].strip()) in functions:
        found = [(name, _pairs(_KEY_AND_VALUE, text.removeprefix(name)))]
    else:
        return []
    return [
        (name, {key: _typed(value, key, functions.get(name, {})) for key, value in pairs})
        for name, pairs in found
    ]


def _pairs(pattern: re.Pattern[str], text: str) -> list[tuple[str, str]]:
    if pattern.sub("", text).strip():
        raise ValueError("not a call")
    return pattern.findall(text)


def _typed(text: str, key: str, function: Tool) -> object:
    """These forms put no quotes around text, so only the schema can tell 7 from "7"."""
    properties = (function.get("parameters") or {}).get("properties")
    types = _types(properties.get(key) if isinstance(properties, dict) else None)
    python = {"True": "true", "False": "false", "None": "null"}
    try:
        value = json.loads(python.get(text.strip(), text))
    except ValueError:
        return text
    if "string" in types and not (value is None and "null" in types):
        return text
    return value


def _types(schema: object) -> list[object]:
    if not isinstance(schema, dict):
        return []
    named = schema.get("type")
    types = list(named) if isinstance(named, list) else [named]
    for key in ("anyOf", "oneOf", "enum"):
        for option in schema[key] if isinstance(schema.get(key), list) else ():
            types += ["string"] if isinstance(option, str) else _types(option)
    return types


def _mistral_calls(text: str, functions: Mapping[str, Tool]) -> list[Call]:
    calls = []
    for call in text.split(MISTRAL.start):
        head, _, arguments = call.partition("[ARGS]")
        calls.append((head.partition("[CALL_ID]")[0].strip(), json.loads(arguments)))
    return calls


_GEMMA_WORDS = re.compile(r'<\|"\|>(.*?)<\|"\|>|"(?:[^"\\]|\\.)*"|([^\s{}\[\],:"<]+)(?=\s*:)', re.S)


def _gemma_calls(text: str, functions: Mapping[str, Tool]) -> list[Call]:
    """`call:f{x:<|"|>text<|"|>}`: JSON with bare keys and quotes of its own."""

    def as_json(word: re.Match[str]) -> str:
        return word[0] if word.lastindex is None else json.dumps(word[word.lastindex])

    name, brace, arguments = text.removeprefix("call:").partition("{")
    return [(name.strip(), json.loads(_GEMMA_WORDS.sub(as_json, brace + arguments)))]


_READERS: dict[str, Callable[[str, Mapping[str, Tool]], list[Call]]] = {
    MISTRAL.name: _mistral_calls,
    GEMMA_4.name: _gemma_calls,
}
