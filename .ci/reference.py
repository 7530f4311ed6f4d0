"""Writes the generated parts of docs/reference/ from the code, and checks the manual's links.

A part stands between `<!-- generated:NAME -->` and `<!-- end -->`, and the function NAME writes
it. With --check nothing is written, and a part that is out of date is an error.
"""

import inspect
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import typer

from specdec_cli.backend._quantize import QUANTS
from specdec_cli.chat.families._table import FAMILIES
from specdec_cli.commands._app import app
from specdec_cli.commands.chat._commands import _USAGES
from specdec_cli.config import _profile_format, _request_body
from specdec_cli.grammar import _keywords
from specdec_cli.models.convert._architectures import ARCHITECTURES
from specdec_cli.models.convert._convert import _FLOAT_TYPES
from specdec_cli.server._preparation import ApiRequest
from specdec_cli.server._routes import _APIS

ROOT = Path(__file__).parents[1]
COMMANDS = typer.main.get_command(app).commands
PART = re.compile(r"(<!-- generated:(\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
# Each {module.NAME} is a constant of specdec_cli. One that ends in BYTES is written as a size.
LIMITS = {
    "A prompt with its files; a messages file": "{datasets._sources.MAX_PROMPT_BYTES}",
    "Nesting in a message": "{chat._messages.MAX_NESTING} levels",
    "Rendering a template": (
        "{chat._template.MAX_SECONDS} s of processor time, and up to "
        "{chat._template.MAX_EXTRA_SECONDS} s more for long histories; "
        "{chat._template.MAX_MEMORY_BYTES} of memory; {chat._template.MAX_RENDERED_BYTES} of text"
    ),
    "A schema or grammar": "{grammar._schema.MAX_BYTES}; {grammar._schema.MAX_DEPTH} levels",
    "Compiling one": (
        "{grammar._trial.MAX_SECONDS} s of processor time; {grammar._trial.MAX_MEMORY_BYTES}"
    ),
    "A prediction": (
        "{commands.generate._generate._PREDICTION_BYTES}, or "
        "{server._preparation.MAX_PREDICTION_BYTES} in a request. Guesses come from its first "
        "{engine.assembly._prediction._ALWAYS_SEARCHED_BYTES}, or from "
        "{engine.assembly._prediction._BYTES_FOR_EACH_TOKEN} bytes for each token of `-n` "
        "if that is more."
    ),
    "A prompt set in YAML, or in `bench`, `verify` or `tune`": (
        "{evaluation.bench._prompts.MAX_FILE_BYTES}; "
        "{evaluation.bench._prompts.MAX_PROMPTS} records"
    ),
    "One JSON value in a prompt set": (
        "{datasets._json_values.MAX_BYTES}; {_json.MAX_VALUES} values"
    ),
    "A record": (
        "{datasets._record_forms.MAX_TURNS} turns; a category of "
        "{evaluation.bench._prompts.MAX_CATEGORY_LENGTH} characters"
    ),
    "A baseline": "{evaluation.bench._baseline.MAX_BASELINE_BYTES}",
    "A profile": (
        "{config._profile_format.MAX_PROFILE_BYTES}; {_yaml.MAX_DEPTH} levels; "
        "{_yaml.MAX_ALIAS_EXPANSION} characters from aliases"
    ),
    "A GGUF header": (
        "{models.gguf._file.MAX_HEADER_BYTES}; {models.gguf._file.MAX_ENTRIES} keys or tensors; "
        "{models.gguf._file.MAX_ARRAY_ITEMS} array items"
    ),
    "A checkpoint's JSON file": "{models.convert._safetensors._MAX_JSON_BYTES}",
    "Waiting for the hub": (
        "{models.hub._client.CONNECT_SECONDS} s to connect; "
        "{models.hub._client.ANSWER_SECONDS} s to list files; "
        "{models.hub._rate_limit.MOST_WAITS} rate limits of "
        "{models.hub._rate_limit.LONGEST_WAIT_SECONDS} s"
    ),
    "A request": (
        "{server._listener.IDLE_SECONDS} s for its header; {server._bodies.MAX_SECONDS} s for its "
        "body, of {server._bodies.MAX_BYTES}, {server._bodies.MAX_NESTING} levels and "
        "{server._bodies.MAX_VALUES} values; {server._preparation.MAX_CHOICES} choices; "
        "{server._preparation.MAX_STOPS} stop texts of "
        "{server._preparation.MAX_STOP_CHARACTERS} characters"
    ),
    "All bodies that are arriving": "{server._bodies.MAX_ARRIVING_BYTES}",
}


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(*rows: tuple[str, ...]) -> str:
    head, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return head + "|---" * len(rows[0]) + "|\n" + "".join(body)


def commands() -> str:
    return "".join(
        f"- `{name}`: {inspect.cleandoc(command.help).splitlines()[0]}\n"
        for name, command in COMMANDS.items()
    )


def options() -> str:
    """A list for each group of --help, which names the usual commands once."""
    panels: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, command in COMMANDS.items():
        for option in command.params:
            if option.opts[0].startswith("-"):
                flags = ", ".join((*option.opts, *option.secondary_opts))
                usage = f"{flags} {option.metavar or ''}".strip()
                panels[option.rich_help_panel][f"`{usage}`: {option.help}"].append(name)
    text = ""
    for panel, rows in panels.items():
        usual = Counter(map(tuple, rows.values())).most_common(1)[0][0]
        text += f"\n## {panel}\n\nFor {', '.join(usual)}:\n\n"
        text += "".join(f"- {row}{_exception(names, usual)}\n" for row, names in rows.items())
    return text


def _exception(names: list[str], usual: tuple[str, ...]) -> str:
    more = [name for name in names if name not in usual]
    fewer = [name for name in usual if name not in names]
    if len(names) <= len(more) + len(fewer):
        return f" *Only {', '.join(names)}.*"
    changes = (("Also", more), ("Not", fewer))
    return "".join(f" *{word} {', '.join(each)}.*" for word, each in changes if each)


def chat_commands() -> str:
    usages = {f"{name} {each.argument}".strip(): each.summary for name, each in _USAGES.items()}
    return "".join(f"- `{usage}`: {summary}\n" for usage, summary in usages.items())


def profile_keys() -> str:
    return f"The keys are {listed(sorted(_profile_format._KEYS))}.\n"


def request_keys() -> str:
    spellings = _request_body._SPELLINGS
    keys = (
        f"`{key}`" + (f" (or {listed(spellings[key])})" if key in spellings else "")
        for key in _request_body.Body.model_fields
    )
    return (
        f"- **Read:** {', '.join(keys)}.\n"
        f"- **Skipped:** {listed(sorted(_request_body.Body.HARMLESS - {'messages', 'prompt'}))}.\n"
        f"- **Unsupported:** {listed(_request_body.Body.UNSUPPORTED)}.\n"
    )


def routes() -> str:
    def own(request: type[ApiRequest]) -> str:
        return listed(key for key in request.model_fields if key not in ApiRequest.model_fields)

    rows = [(f"`{path}`", own(api.REQUEST)) for path, api in _APIS.items()]
    return table(("`POST`", "Its own fields"), *rows)


def families() -> str:
    return f"The families are {', '.join(sorted(family.name for family in FAMILIES))}.\n"


def keywords() -> str:
    enforced = [key for key in _keywords.KNOWN if key not in _keywords.UNENFORCEABLE]
    return (
        f"- **Enforced:** {listed(enforced)}.\n"
        f"- **Enforced formats:** {listed(_keywords.FORMATS_ENFORCED)}, `uuid1` to `uuid8`.\n"
        f"- **Ignored:** annotations, and the formats {listed(_keywords.FORMATS_ANNOTATING)}.\n"
        f"- **Refused:** {listed(sorted(_keywords.UNENFORCEABLE))}.\n"
    )


def conversion() -> str:
    return (
        f"The `model_type` must be one of {listed(ARCHITECTURES)}, "
        f"and QUANT one of {listed((*_FLOAT_TYPES, *QUANTS))}.\n"
    )


def limits() -> str:
    rows = [(what, re.sub(r"{(.+?)\.(\w+)}", _constant, text)) for what, text in LIMITS.items()]
    return table(("What", "Limit"), *rows)


def _constant(place: re.Match[str]) -> str:
    value: Any = getattr(import_module(f"specdec_cli.{place[1]}"), place[2])
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if place[2].endswith("BYTES") and value >= size:
            return f"{value / size:g} {unit}"
    return f"{value:,.10g}"


def prose_of(page: Path) -> str:
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def leads_somewhere(link: str, start: Path) -> bool:
    name, _, anchor = link.partition("#")
    page = start.parent / name if name else start
    if not (anchor and page.is_file()):
        return page.exists()
    titles = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return anchor in (re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)


def broken_links() -> Iterator[str]:
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")):
        for link in re.findall(r"\]\((?!https?:)(.+?)\)", prose_of(page)):
            if not leads_somewhere(link, page):
                yield f"{page.relative_to(ROOT)} links to {link}, which does not exist."
    for folder in ("specdec_cli", "tests", "benchmarks", ".ci"):
        for source in (ROOT / folder).rglob("*.py"):
            for link in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text(encoding="utf-8")):
                if not (ROOT / link).exists():
                    yield f"{source.relative_to(ROOT)} names {link}, which does not exist."


def main() -> None:
    problems = []
    for page in ROOT.glob("docs/reference/*.md"):
        current = page.read_text(encoding="utf-8")
        wanted = PART.sub(lambda part: part[1] + globals()[part[2]]() + part[3], current)
        if "--check" not in sys.argv:
            page.write_text(wanted, encoding="utf-8")
        elif current != wanted:
            problems.append(f"{page.relative_to(ROOT)} is out of date. Run .ci/reference.py.")
    sys.exit("\n".join([*problems, *broken_links()]) or None)


if __name__ == "__main__":
    main()
