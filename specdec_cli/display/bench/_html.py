"""A benchmark's report as one HTML page that needs no script, font or network."""

import math
from dataclasses import dataclass
from importlib import resources

import jinja2

from specdec_cli.display._console import inert_line
from specdec_cli.display.bench._tables import facts, grids, relative_costs
from specdec_cli.evaluation.bench._report import ArmResult, Comparison, Report


@dataclass(frozen=True)
class Bar:
    """Lengths are percentages of the chart's width."""

    label: str
    text: str
    length: float
    tone: str = "neutral"
    whisker: tuple[float, float] | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    bars: list[Bar]
    mark: float | None = None  # Where the line for 1x stands.


def as_html(report: Report) -> str:
    source = resources.files(__package__).joinpath("_page.html").read_text("utf-8")
    pages = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: inert_line(value) if isinstance(value, str) else value,
    )
    return pages.from_string(source).render(
        report=report,
        charts=[chart for chart in _charts(report) if len(chart.bars) > 1],
        grids=grids(report),
        facts=facts(report),
    )


def _charts(report: Report) -> list[Chart]:
    own = [arm for arm in report.arms if arm.kind in ("speculative", "control")]
    return [
        _speedups("Speed-up over plain decoding", {arm.label: arm for arm in report.arms}),
        *(_speedups(f"By category: {arm.label}", dict(arm.categories)) for arm in own),
        *map(_acceptance, own),
        _costs(relative_costs(report)),
    ]


def _speedups(title: str, comparisons: dict[str, Comparison]) -> Chart:
    measured = {name: (part, part.speedup) for name, part in comparisons.items() if part.speedup}
    # One wild interval must not squash every bar, so it may run off the edge.
    ends = [min(part.speedup_high or ratio, 1.5 * ratio) for part, ratio in measured.values()]
    scale = 100 / (math.ceil(4.1 * max([1.0, *ends])) / 4)
    bars = []
    for name, (part, ratio) in measured.items():
        low, high = part.speedup_low, part.speedup_high
        whisker = (low * scale, min(high * scale, 100)) if low and high and low < high else None
        text = f"{ratio:.2f}x" + "?" * (part.verdict == "unclear")
        bars.append(Bar(name, text, ratio * scale, part.verdict, whisker))
    return Chart(title, "Whiskers are 95% intervals; the dashed line is 1x.", bars, scale)


def _acceptance(arm: ArmResult) -> Chart:
    bars = [
        Bar(f"guess {place}", f"{part.accepted}/{part.drafted}", 100 * part.acceptance_rate)
        for place, part in arm.positions.items()
    ]
    return Chart(f"Acceptance by position: {arm.label}", "Guesses kept, of those sent.", bars)


def _costs(costs: dict[int, float]) -> Chart:
    scale = 100 / max(costs.values(), default=1)
    bars = [Bar(f"n = {width}", f"{cost:.2f}x", cost * scale) for width, cost in costs.items()]
    caption = "The flatter this is, the cheaper a guess is to check."
    return Chart("Cost of verifying n tokens, against 1", caption, bars, scale)
