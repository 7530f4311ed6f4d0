"""Runs plain and speculative decoding side by side, and compares their tokens and logits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from specdec_cli._reporter import Reporter
from specdec_cli.config._settings import PLAIN, Settings
from specdec_cli.decoding._protocols import Model
from specdec_cli.decoding._sampling import Logits
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._masking import masks_for
from specdec_cli.engine._strategy import rule_for
from specdec_cli.evaluation.bench._prompts import Prompt

# Attention changes kernel here, so a check that stays below it shows little.
KERNEL_BOUNDARY = 256
_SAMPLED_TEMPERATURE = 0.8
# `auto` may never try a wide batch, which is where kernels differ most.
_WIDE_DRAFT = 8

# Model-written. The first ends just short of the boundary, so that its answer crosses it.
_NOTES = """Turn these notes into a long, friendly letter to the members of the allotment society.

- The water will be turned off from the first of November until the last frost has passed.
- Plots 4, 11 and 27 are free. People on the waiting list will be asked in the order they joined.
- The shed roof was mended in September. It cost less than feared, so the fee stays the same.
- Please shut the north gate behind you. Deer ate most of the beans on that side this summer.
- Bonfires are allowed on the first Saturday of each month, after four in the afternoon.
- The seed order goes out in January. Forms are in the shed, and must be back by the tenth.
- We need two volunteers to cut the long hedge, and one to look after the compost bays.
- The harvest supper is on the last Friday of October. Bring a dish, a plate and a chair.
- Thanks to all who came to the open day, which raised enough for three new wheelbarrows."""
BUILT_IN_PROMPTS = [
    Prompt("verify", [{"role": "user", "content": text}])
    for text in (_NOTES, "Write a Python class for a stack, and explain each of its methods.")
]


@dataclass(frozen=True)
class Mismatch:
    position: int  # In the answer, from 0.
    plain_token: int
    speculative_token: int
    plain_text: str
    speculative_text: str
    margin: float  # How far plain decoding's token led the other; infinite if that was filtered.
    logit_difference: float
    cause: Literal["numerics", "rule", "bug"]


@dataclass(frozen=True)
class Check:
    prompt: int  # From 1.
    temperature: float
    draft_tokens: int | str
    tokens: int
    drafted: int
    context: int
    max_logit_difference: float
    mismatch: Mismatch | None


@dataclass
class _Recorder:
    """A model that keeps each row that the loop reads: one for every token of the output."""

    model: Model
    rows: list[Logits] = field(default_factory=list)

    def start(self, prompt: Sequence[int]) -> tuple[Logits, float]:
        row, seconds = self.model.start(prompt)
        self.rows.append(row.copy())
        return row, seconds

    def score(self, tokens: Sequence[int], guesses: Sequence[int], count: int) -> Iterator[Logits]:
        for row in self.model.score(tokens, guesses, count):
            self.rows.append(row.copy())
            yield row


def verify(
    engine: Engine,
    prompts: Sequence[list[int]],
    settings: Settings,
    runs: int,
    reporter: Reporter,
) -> list[Check]:
    """Each further run samples with the next seed."""
    sampled = settings.changed(temperature=settings.temperature or _SAMPLED_TEMPERATURE)
    modes = [settings.changed(temperature=0)]
    modes += [sampled.changed(seed=((settings.seed or 0) + run) % 2**64) for run in range(runs)]
    lengths = [settings.draft_tokens, *([_WIDE_DRAFT] if settings.draft_tokens == "auto" else [])]
    comparisons = []
    with reporter.task("Comparing", len(prompts) * len(modes) * (1 + len(lengths))) as advance:
        for number, prompt in enumerate(prompts, start=1):
            for mode in modes:
                plain = _record(engine, prompt, mode.changed(draft=PLAIN))
                advance(1)
                for length in lengths:
                    arm = mode.changed(draft_tokens=length)
                    comparisons.append(_compare(engine, number, prompt, arm, *plain))
                    advance(1)
    return comparisons


def _record(
    engine: Engine, prompt: list[int], settings: Settings
) -> tuple[Statistics, list[Logits]]:
    recorder = _Recorder(engine.target)
    return Statistics.of(engine.generate_on(recorder, prompt, settings)), recorder.rows


def _compare(
    engine: Engine,
    number: int,
    prompt: list[int],
    settings: Settings,
    plain: Statistics,
    plain_rows: list[Logits],
) -> Check:
    stats, rows = _record(engine, prompt, settings)
    differences, mismatch = [], None
    for position, (expected, found) in enumerate(zip(plain.tokens, stats.tokens, strict=False)):
        unequal = plain_rows[position] != rows[position]  # Two equal infinities do not differ.
        gaps = np.abs(plain_rows[position][unequal] - rows[position][unequal])
        differences.append(float(gaps.max(initial=0)))
        if expected != found:
            history = prompt + plain.tokens[:position]
            rule = rule_for(settings, (), answer_start=len(prompt))
            row = masks_for(engine.files, prompt, settings).target(plain_rows[position], history)
            distribution, scores = rule.sampler.scores(row, history)
            rival = scores[distribution.tokens == found].max(initial=-np.inf)
            blamed: Literal["bug", "rule"] = "bug" if settings.accept == "exact" else "rule"
            mismatch = Mismatch(
                position,
                expected,
                found,
                engine.files.tokenizer.label(expected),
                engine.files.tokenizer.label(found),
                margin=float(scores.max() - rival),
                logit_difference=differences[-1],
                cause="numerics" if differences[-1] else blamed,
            )
            break
    return Check(
        prompt=number,
        temperature=settings.temperature,
        draft_tokens=settings.draft_tokens,
        tokens=len(differences),
        drafted=stats.total.drafted,
        context=len(prompt) + len(differences),
        max_logit_difference=max(differences),
        mismatch=mismatch,
    )
