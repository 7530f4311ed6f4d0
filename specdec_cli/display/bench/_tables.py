"""A benchmark's figures as text cells, shared by the terminal, Markdown and HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.filesize import decimal

from specdec_cli.evaluation.bench._report import (
    ArmResult,
    Comparison,
    Figures,
    ParallelResult,
    Report,
)

ABSENT = "-"
MAX_POSITIONS = 8
_VERDICTS = {"faster": "faster", "slower": "slower", "same": "no change", "unclear": "too noisy"}


@dataclass(frozen=True)
class Grid:
    title: str
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    labels: int = 1  # How many columns on the left hold names, and not numbers.
    note: str = ""


def grids(report: Report) -> list[Grid]:
    """Return the tables that have rows."""
    arms = report.arms
    every = [
        _by_arm(arms),
        *_parallel(report.parallel),
        *(_by_category(arm) for arm in arms[1:] if len(arm.categories) > 1),
        *(build(arms) for build in (_versus, _quality, _times, _positions)),
    ]
    return [grid for grid in every if grid.rows]


def relative_costs(report: Report) -> dict[int, float]:
    """The cost of verifying n tokens against 1."""
    curve = thinned(report.verify_seconds_by_width)
    return {width: seconds / curve[1] for width, seconds in curve.items()} if curve.get(1) else {}


def thinned(curve: Mapping[int, float]) -> dict[int, float]:
    """Return enough of a cost curve to show its shape: small batches, then every fourth."""
    return {n: cost for n, cost in curve.items() if n <= 8 or n % 4 == 0 or n == max(curve)}


def facts(report: Report) -> dict[str, str]:
    """What was measured, and on what."""
    environment = report.environment
    settings, prompts = environment["settings"], environment["prompts"]
    lines = {"Target": _model(environment["target"])}
    if environment["drafts"]:
        lines["Draft"] = "; ".join(map(_model, environment["drafts"]))
    for name, server in environment["servers"].items():
        lines[f"Server {name}"] = f"{server['model']} at {server['url']}, build {server['build']}"
    lines["Prompts"] = (
        f"{prompts['count']} from {prompts['source']}, {_counted(environment['runs'], 'run')}, "
        f"up to {settings['max_tokens']} tokens, temperature {settings['temperature']:g}"
    )
    lines["Machine"] = (
        f"{environment['processor']}, {environment['device']}, "
        f"{_counted(environment['threads'], 'thread')}"
    )
    if report.peak_memory_bytes:
        lines["Peak memory"] = f"{decimal(report.peak_memory_bytes)} resident, all arms together"
    lines["Versions"] = ", ".join(" ".join(pair) for pair in environment["versions"].items())
    return lines


_FIGURE_COLUMNS = ["Speed-up (95%)", "Tok/s", "Accepted", "Rejected", "Tok/round", "Identical"]


def _by_arm(arms: list[ArmResult]) -> Grid:
    rows = [[arm.label, *_figure_cells(arm, arm)] for arm in arms]
    return Grid("By arm", ["Arm", *_FIGURE_COLUMNS], rows, note=_noise_note(arms[1:]))


def _by_category(arm: ArmResult) -> Grid:
    rows = [[name, *_figure_cells(arm, part)] for name, part in arm.categories.items()]
    note = _noise_note(list(arm.categories.values()))
    return Grid(f"By category: {arm.label}", ["Category", *_FIGURE_COLUMNS], rows, note=note)


def _figure_cells(arm: ArmResult, figures: Figures) -> list[str]:
    plain = arm.kind == "plain"
    return [
        "1.00x" if plain else _speedup(figures),
        _number(figures.tokens_per_second, ".1f"),
        f"{figures.accepted} ({figures.acceptance_rate:.0%})" if figures.drafted else ABSENT,
        str(figures.rejected) if figures.drafted else ABSENT,
        _number(figures.tokens_per_round, ".2f"),
        ABSENT if plain else f"{figures.identical_answers}/{figures.answers}",
    ]


def _versus(arms: list[ArmResult]) -> Grid:
    rows, shown = [], list[Comparison]()
    for arm in arms:
        references = dict(arm.versus)
        if arm.versus_no_bit_exact:
            references["plain --no-bit-exact"] = arm.versus_no_bit_exact
        for name, versus in references.items():
            rows.append([arm.label, name, _speedup(versus), _VERDICTS[versus.verdict]])
            shown.append(versus)
    columns = ["Arm", "Against", "Speed-up (95%)", "Verdict"]
    return Grid("Against other baselines", columns, rows, 2, _noise_note(shown))


def _parallel(results: list[ParallelResult]) -> list[Grid]:
    if not results:
        return []
    rows = [
        [
            each.label,
            "1.00x" if each.at_once == 1 else _speedup(each),
            f"{each.tokens_per_second:.1f}",
            _seconds(each.first_token_seconds),
            f"{each.identical_answers}/{each.answers}",
        ]
        for each in results
    ]
    versus = [
        [each.label, name, _speedup(lead), _VERDICTS[lead.verdict]]
        for each in results
        for name, lead in each.versus.items()
    ]
    title = f"With {_counted(results[0].clients, 'client')}"
    columns = ["Served by", "Speed-up (95%)", "Tok/s", "First token", "As alone"]
    note = "Speed is over the whole wall time. The wait for a first token is the median."
    return [
        Grid(title, columns, rows, note=f"{note} {_noise_note(results)}".strip()),
        Grid(
            f"{title}, against servers",
            ["Served by", "Against", *columns[1:2], "Verdict"],
            versus,
            2,
        ),
    ]


def _quality(arms: list[ArmResult]) -> Grid:
    rows = [
        [
            arm.name,
            _speedup(arm),
            f"{cost.kept_by_threshold} ({cost.share_of_tokens:.1%})",
            f"{cost.logprob_given_up_per_token:.4f}",
        ]
        for arm in arms
        if (cost := arm.quality_cost)
    ]
    columns = ["Arm", "Speed-up (95%)", "Not the target's pick", "Log-prob lost per token"]
    return Grid("What the lossy arms cost", columns, rows)


def _times(arms: list[ArmResult]) -> Grid:
    def shares(arm: ArmResult) -> list[str]:
        if arm.time is None or not arm.decode_seconds:
            return [ABSENT] * 3
        return [f"{seconds / arm.decode_seconds:.0%}" for seconds in vars(arm.time).values()]

    rows = [
        [
            arm.label,
            _seconds(arm.first_token_seconds),
            _seconds(arm.end_to_end_seconds),
            *shares(arm),
        ]
        for arm in arms
        if arm.answers
    ]
    columns = ["Arm", "First token", "End to end", "Drafting", "Verifying", "Other"]
    note = "Times are means for one answer; the shares are of the decoding time."
    return Grid("Where the time went", columns, rows, note=note)


def _positions(arms: list[ArmResult]) -> Grid:
    deepest = max((place for arm in arms for place in arm.positions), default=0)
    places = range(1, min(deepest, MAX_POSITIONS) + 1)

    def rate(arm: ArmResult, place: int) -> str:
        return f"{arm.positions[place].acceptance_rate:.0%}" if place in arm.positions else ABSENT

    rows = [[arm.label, *(rate(arm, place) for place in places)] for arm in arms if arm.positions]
    note = "The share kept, of the guesses sent to the target at each place in a draft."
    return Grid("Acceptance by draft position", ["Arm", *map(str, places)], rows, note=note)


def _speedup(comparison: Comparison) -> str:
    if comparison.speedup is None:
        return ABSENT
    mark = "?" if comparison.verdict == "unclear" else ""
    if comparison.speedup_low is None or comparison.speedup_high is None:
        return f"{comparison.speedup:.2f}x{mark}"
    high = f"{comparison.speedup_high:.2f}" if comparison.speedup_high < 100 else "99+"
    return f"{comparison.speedup:.2f}x{mark} ({comparison.speedup_low:.2f}-{high})"


def _noise_note(comparisons: Sequence[Comparison]) -> str:
    unclear = [part for part in comparisons if part.speedup and part.verdict == "unclear"]
    if not unclear:
        return ""
    note = "?: the noise is too large to tell faster from slower."
    if any(part.speedup_low is None for part in unclear):
        note += " A single measurement has no interval."
    return note + " More --runs would help."


def _model(model: Mapping[str, Any]) -> str:
    quant = "" if str(model["quant"]).lower() in model["name"].lower() else f"{model['quant']}, "
    return f"{model['name']} ({quant}{decimal(model['size_bytes'])})"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def _seconds(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f} s"


def _number(value: float | None, form: str) -> str:
    return ABSENT if value is None else format(value, form)
