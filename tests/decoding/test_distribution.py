"""Chi-squared tests of the joint distribution of three tokens. All draws are seeded."""

import itertools
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import chisquare

from specdec_cli.decoding._acceptance import Exact, Judgement, RejectionSampling, Threshold
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting._draft_runner import DraftRunner
from specdec_cli.drafting._fused_drafter import FusedDrafter
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import CostAware, FixedLength
from specdec_cli.drafting.foreign._foreign_draft import ForeignDraft
from specdec_cli.drafting.foreign._spellings import Spellings
from specdec_cli.drafting.foreign._text import DraftText
from tests.support.table_models import (
    TableModel,
    curve_of,
    model_drafter,
    random_table,
    run,
    similar_table,
)

DRAWS = 2500
PROMPT = [0, 1, 2, 3, 1, 0, 2, 1, 3, 3, 0, 1]
PENALTIES = {"repeat_penalty": 1.1, "presence_penalty": 0.5, "frequency_penalty": -0.3}
SAMPLER = Sampler(0.9, top_k=3, top_p=0.95, min_p=0.05, answer_start=len(PROMPT), **PENALTIES)
TARGET = random_table(3, size=4, spread=0.8)
# The prompt's own token is forced, so that all three counted tokens can be guessed.
TARGET[0, 1] = [-20, -20, 5, -20]
DRAFT = similar_table(TARGET, 4, error=0.9)


def next_token_probabilities(history):
    """Written apart from the sampler, so that it checks the sampler too."""
    logits = TARGET[history[-2], history[-1]].copy()
    for token in set(history):
        logits[token] *= 1 / 1.1 if logits[token] > 0 else 1.1
        count = history[len(PROMPT) :].count(token)
        logits[token] -= 0.5 * (count > 0) - 0.3 * count
    weights = np.exp(logits / 0.9)
    ranked = sorted(range(4), key=lambda token: -weights[token])[:3]
    shares = np.cumsum(weights[ranked]) / weights[ranked].sum()
    ranked = [token for token, before in zip(ranked, [0, *shares], strict=False) if before < 0.95]
    kept = [token for token in ranked if weights[token] >= 0.05 * weights.max()]
    return {token: weights[token] / weights[kept].sum() for token in kept}


def joint():
    probabilities = {}
    for tokens in itertools.product(range(4), repeat=3):
        history, probability = [*PROMPT, 2], 1.0
        for token in tokens:
            probability *= next_token_probabilities(history).get(token, 0)
            history.append(token)
        if probability:
            probabilities[tokens] = probability
    return probabilities


def spelled(*pieces):
    return Spellings(SimpleNamespace(size=4, eos_text="", ends=(), spelling=pieces.__getitem__))


OURS, THEIRS = spelled(b"a", b"b", b"c", b"ab"), spelled(b"a", b"b", b"c", b"ca")


def foreign_drafter(rule, lookup):
    runner = DraftRunner(TableModel(DRAFT), curve_of(lambda width: 1e-4), clock=lambda: 0)
    draft = ForeignDraft(runner, rule, OURS, DraftText(THEIRS, PROMPT), len(PROMPT))
    return FusedDrafter(draft, lookup)


def p_value(make_rule, source, length):
    seen, drafted = Counter(), 0
    for seed in range(DRAWS):
        rule = make_rule(replace(SAMPLER, seed=seed))
        drafter = None if source == "model" else LookupDrafter()
        if source == "foreign":
            drafter = foreign_drafter(rule, drafter)
        elif source != "lookup":
            drafter = model_drafter(TableModel(DRAFT), rule, drafter)
        policy = FixedLength(drafter, length)
        if length == "auto":
            policy = CostAware(drafter, curve_of(lambda width: 0.8 + 0.2 * width), ())
        stats = Statistics.of(run(TableModel(TARGET), PROMPT, policy, rule, 5))
        seen[tuple(stats.tokens[1:4])] += 1
        drafted += stats.total.drafted
    expected = joint()
    assert drafted > DRAWS
    assert set(seen) <= set(expected)
    return chisquare([seen[key] for key in expected], [DRAWS * p for p in expected.values()]).pvalue


@pytest.mark.parametrize("rule", [Exact, RejectionSampling])
@pytest.mark.parametrize(
    ("source", "length"), [("model", 2), ("lookup", 3), ("both", 3), ("both", "auto")]
)
def test_lossless_rules_keep_the_targets_distribution(rule, source, length):
    assert p_value(rule, source, length) > 0.001


@pytest.mark.parametrize(("rule", "length"), [(Exact, 2), (RejectionSampling, "auto")])
def test_so_they_do_with_a_draft_that_has_another_tokenizer(rule, length):
    assert p_value(rule, "foreign", length) > 0.001


class RedrawsFromTheTarget(RejectionSampling):
    """The classic mistake: a rejected guess is replaced from p, not from max(0, p - q)."""

    def judge(self, logits, history, guess):
        judged = super().judge(logits, history, guess)
        kept = guess and judged.token == guess.token
        return judged if kept else Judgement(self.sampler.pick(logits, history))


@pytest.mark.parametrize(
    "rule", [lambda sampler: Threshold(sampler, 0.3, ()), RedrawsFromTheTarget]
)
def test_the_same_test_rejects_biased_rules(rule):
    assert p_value(rule, "both", 3) < 1e-6
