"""The sections of `specdec report`, in Markdown."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from specdec_cli.display._checkup import machine_facts, pair_facts
from specdec_cli.display._markdown import document, escaped, fact_list, table
from specdec_cli.display._private import Scrub
from specdec_cli.display.bench._exports import as_markdown
from specdec_cli.display.bench._tables import Grid, thinned
from specdec_cli.evaluation._verification import Check
from specdec_cli.evaluation.bench._report import Report


def machine_section(checkup: Mapping[str, Any], scrub: Scrub) -> str:
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    facts = [("System", system), *machine_facts(checkup), ("Build", checkup["build"]["features"])]
    return document(["# specdec report", "## specdec doctor", _scrubbed(facts, scrub)])


def models_section(pair: Mapping[str, Any], scrub: Scrub) -> str:
    curve = thinned(pair["cost_curve"])
    costs = ", ".join(f"{width}: {seconds * 1e3:.1f}" for width, seconds in curve.items())
    facts = [*pair_facts(pair), ("Milliseconds for a call, by its tokens", costs)]
    return document(["### Models", _scrubbed(facts, scrub)])


def verify_section(checks: Sequence[Check]) -> str:
    rows = [
        [
            f"{each.prompt}, at temperature {each.temperature:g}",
            *map(str, (each.draft_tokens, each.tokens, each.drafted, each.context)),
            f"{each.max_logit_difference:.3g}",
            "NO" if each.mismatch else "yes",
        ]
        for each in checks
    ]
    columns = ["Prompt", "-k", "Tokens", "Drafted", "Context", "Logit gap", "Same"]
    verdict = "Different" if any(each.mismatch for each in checks) else "Identical"
    summary = f"**{verdict}:** {sum(each.tokens for each in checks)} tokens compared."
    if not any(each.drafted for each in checks):
        summary += " Nothing was drafted, so this compared plain decoding with itself."
    return document(["## specdec verify", summary, table(Grid("", columns, rows))])


def bench_section(report: Report, scrub: Scrub) -> str:
    environment = report.environment | {"device": scrub(report.environment["device"])}
    return as_markdown(
        replace(report, recommendation=scrub(report.recommendation), environment=environment)
    )


def failure_section(message: str) -> str:
    return document(["## Failed", *map(escaped, message.splitlines())])


def _scrubbed(facts: Iterable[tuple[str, object]], scrub: Scrub) -> str:
    return fact_list((name, scrub(str(value))) for name, value in facts)
