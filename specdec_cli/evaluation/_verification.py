"""Runs plain and speculative decoding side by side, and compares their tokens and logits."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from specdec_cli._reporter import Reporter
from specdec_cli.config._settings import PLAIN, Settings
from specdec_cli.decoding._sampling import Logits
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._submission import Submission
from specdec_cli.engine.assembly._masking import masks_for
from specdec_cli.engine.assembly._strategy import rule_for
from specdec_cli.evaluation.bench._prompts import Prompt

# Attention changes kernel here, so a check that stays below it shows little.
KERNEL_BOUNDARY = 256
_SAMPLED_TEMPERATURE = 0.8
# `auto` may never try a wide batch, which is where kernels differ most.
_WIDE_DRAFT = 8
_DECOY_TOKENS = 32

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


class Answer(NamedTuple):
    stats: Statistics
    rows: list[Logits]  # One for each token.


class _Case(NamedTuple):
    number: int
    prompt: list[int]
    settings: Settings
    plain: Answer


def verify(
    engine: Engine,
    prompts: Sequence[list[int]],
    settings: Settings,
    runs: int,
    reporter: Reporter,
    batched_cases: int = 4,
) -> tuple[list[Check], list[Check]]:
    """The checks of answers written alone, and of those written in one batch.

    Each further run samples with the next seed.
    """
    sampled = settings.changed(temperature=settings.temperature or _SAMPLED_TEMPERATURE)
    modes = [settings.changed(temperature=0)]
    modes += [sampled.changed(seed=((settings.seed or 0) + run) % 2**64) for run in range(runs)]
    lengths = [settings.draft_tokens, *([_WIDE_DRAFT] if settings.draft_tokens == "auto" else [])]
    checks: list[Check] = []
    cases: list[_Case] = []
    with reporter.task("Comparing", len(prompts) * len(modes) * (1 + len(lengths))) as advance:
        for (number, prompt), mode in product(enumerate(prompts, start=1), modes):
            case = _Case(number, prompt, mode, _alone(engine, prompt, mode.changed(draft=PLAIN)))
            cases = [*cases, case][:batched_cases]
            advance(1)
            for length in lengths:
                arm = case._replace(settings=mode.changed(draft_tokens=length))
                checks.append(_compare(engine, arm, _alone(engine, prompt, arm.settings)))
                advance(1)
    if not cases or settings.accept != "exact":
        return checks, []
    with closing(Engine(engine.models, parallel=len(cases) + 1)) as batched:
        if batched.parallel == 1:
            return checks, []
        with reporter.task("Comparing in one batch"):
            answers = _in_one_batch(batched, cases)
    return checks, [_compare(engine, *pair) for pair in zip(cases, answers, strict=True)]


def _alone(engine: Engine, prompt: list[int], settings: Settings) -> Answer:
    rows: list[Logits] = []
    return Answer(Statistics.of(engine.run(Submission(prompt, settings, logits=rows))), rows)


def _in_one_batch(engine: Engine, cases: Sequence[_Case]) -> list[Answer]:
    """A request that is withdrawn goes first, so that the others reuse its cells out of order."""
    first = cases[0]
    engine.submit(decoy := Submission(first.prompt[:_DECOY_TOKENS][::-1], first.settings))
    answers = {}
    for case in cases:
        answer = Answer(Statistics(), [])
        answers[Submission(case.prompt, case.settings, logits=answer.rows)] = answer
    arriving = list(answers)
    while not all(each.stats.finish_reason for each in answers.values()):
        if arriving:
            engine.submit(arriving.pop(0))
        if decoy.slot and any(each.stats.rounds for each in answers.values()):
            decoy.slot.reset()
            engine.withdraw(decoy)
        for submission, outcome in engine.step():
            if isinstance(outcome, Exception):
                raise outcome
            if submission in answers:
                answers[submission].stats.add(outcome)
    return list(answers.values())


def _compare(engine: Engine, case: _Case, answer: Answer) -> Check:
    number, prompt, settings, (plain, plain_rows) = case
    stats, rows = answer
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
