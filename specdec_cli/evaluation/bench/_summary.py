"""Folds trials into each arm's result."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import TypeVar

from specdec_cli.config._settings import Settings
from specdec_cli.decoding._statistics import Counts, Statistics
from specdec_cli.evaluation.bench._arms import PLAIN_ARM, STOCK_ARM, Arm
from specdec_cli.evaluation.bench._report import (
    Acceptance,
    ArmResult,
    Comparison,
    Figures,
    QualityCost,
    Sample,
    TimeSpent,
    Versus,
)
from specdec_cli.evaluation.bench._runner import Trial
from specdec_cli.evaluation.bench._statistics import Pair

_Key = TypeVar("_Key", int, str)


def summarise(
    arms: Sequence[Arm], trials: Sequence[Trial], bit_exact: Callable[[Settings], bool]
) -> list[ArmResult]:
    servers = [arm.name for arm in arms if arm.server]
    has_stock = any(arm.kind == "stock" for arm in arms)
    categories: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        categories[trial.category].append(trial)

    def versus(arm: Arm, reference: str) -> Versus:
        parts = {name: _compare(arm, reference, part) for name, part in categories.items()}
        return Versus(**vars(_compare(arm, reference, trials)), categories=parts)

    def result(arm: Arm) -> ArmResult:
        own, settings = arm.server is None, arm.settings
        all_stats = [trial.all_stats[arm.name] for trial in trials]
        return ArmResult(
            **vars(_figures(arm, trials)),
            name=arm.name,
            kind=arm.kind,
            flags=_flags(settings) if own else None,
            lossless=settings.lossless,
            bit_exact=bit_exact(settings) if own else None,
            must_be_identical=own and settings.accept == "exact" and settings.bit_exact,
            categories={name: _figures(arm, part) for name, part in categories.items()},
            positions=_acceptance(stats.by_position for stats in all_stats),
            sources=_acceptance(stats.by_source for stats in all_stats),
            time=_time_spent(all_stats) if own else None,
            quality_cost=None if settings.lossless else _quality_cost(all_stats),
            versus={server: versus(arm, server) for server in servers if own},
            versus_no_bit_exact=versus(arm, STOCK_ARM) if has_stock else None,
            samples=[_sample(arm, trial) for trial in trials],
        )

    return [result(arm) for arm in arms if arm.kind != "stock"]


def _compare(arm: Arm, reference: str, trials: Sequence[Trial]) -> Comparison:
    if arm.name == reference:
        return Comparison(1.0, 1.0, 1.0, "same")
    pairs = []
    for trial in trials:
        ours, theirs = trial.all_stats[arm.name], trial.all_stats[reference]
        pairs.append(
            Pair(
                (trial.prompt, trial.turn),
                ours.decoded_tokens,
                ours.decode_seconds,
                theirs.decoded_tokens,
                theirs.decode_seconds,
            )
        )
    return Comparison.of(pairs)


def _figures(arm: Arm, trials: Sequence[Trial]) -> Figures:
    all_stats = [trial.all_stats[arm.name] for trial in trials]
    tokens = sum(stats.decoded_tokens for stats in all_stats)
    decoding = sum(stats.decode_seconds for stats in all_stats)
    prefill = sum(stats.prefill_seconds for stats in all_stats)
    drafted = sum(stats.total.drafted for stats in all_stats)
    accepted = sum(stats.total.accepted for stats in all_stats)
    identical = sum(_first_difference(arm, trial) is None for trial in trials)
    return Figures(
        **vars(_compare(arm, PLAIN_ARM, trials)),
        tokens_per_second=_ratio(tokens, decoding),
        decoded_tokens=tokens,
        decode_seconds=decoding,
        first_token_seconds=_ratio(prefill, len(trials)),
        end_to_end_seconds=_ratio(prefill + decoding, len(trials)),
        drafted=drafted,
        accepted=accepted,
        rejected=drafted - accepted,
        acceptance_rate=_ratio(accepted, drafted),
        tokens_per_round=_ratio(tokens, sum(stats.rounds for stats in all_stats)),
        answers=len(trials),
        identical_answers=identical,
        identical=identical == len(trials),
    )


def _sample(arm: Arm, trial: Trial) -> Sample:
    stats = trial.all_stats[arm.name]
    return Sample(
        prompt=trial.prompt,
        turn=trial.turn,
        run=trial.run,
        category=trial.category,
        order=list(trial.all_stats).index(arm.name) + 1,
        prompt_tokens=trial.prompt_tokens,
        decoded_tokens=stats.decoded_tokens,
        prefill_seconds=stats.prefill_seconds,
        decode_seconds=stats.decode_seconds,
        rounds=None if arm.server else stats.rounds,
        drafted=stats.total.drafted,
        accepted=stats.total.accepted,
        first_difference=_first_difference(arm, trial),
    )


def _first_difference(arm: Arm, trial: Trial) -> int | None:
    tokens = zip_longest(trial.all_stats[arm.name].tokens, trial.all_stats[PLAIN_ARM].tokens)
    return next((place for place, (ours, plain) in enumerate(tokens, 1) if ours != plain), None)


def _acceptance(answers: Iterable[Mapping[_Key, Counts]]) -> dict[_Key, Acceptance]:
    totals: dict[_Key, Counts] = defaultdict(Counts)
    for answer in answers:
        for key, counts in answer.items():
            totals[key].drafted += counts.drafted
            totals[key].accepted += counts.accepted
    return {
        key: Acceptance(counts.drafted, counts.accepted, counts.rate or 0.0)
        for key, counts in sorted(totals.items())
    }


def _time_spent(all_stats: Sequence[Statistics]) -> TimeSpent:
    drafting = sum(stats.draft_seconds for stats in all_stats)
    verifying = sum(stats.verify_seconds for stats in all_stats)
    decoding = sum(stats.decode_seconds for stats in all_stats)
    return TimeSpent(drafting, verifying, max(decoding - drafting - verifying, 0.0))


def _quality_cost(all_stats: Sequence[Statistics]) -> QualityCost:
    tokens = max(sum(len(stats.tokens) for stats in all_stats), 1)
    kept = sum(stats.kept_by_threshold for stats in all_stats)
    given_up = sum(stats.logprob_given_up for stats in all_stats)
    return QualityCost(kept, kept / tokens, given_up / tokens)


def _flags(settings: Settings) -> str:
    # Several sources can only have come from a profile, which then selects the draft.
    words = ["--draft", *settings.draft] if len(settings.draft) == 1 else []
    if settings.uses_draft_model and not settings.lookup:
        words.append("--no-lookup")
    if settings.draft_tokens != "auto" or not words:
        words += ["-k", str(settings.draft_tokens)]
    if settings.accept != "exact":
        words += ["--accept", settings.accept]
    if not settings.lossless:
        words += ["--threshold", f"{settings.threshold:g}"]
    return shlex.join(words)


def _ratio(amount: float, over: float) -> float | None:
    return amount / over if over else None
