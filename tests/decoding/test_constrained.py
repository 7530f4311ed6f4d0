"""Speculation under a grammar, on table models whose tokens are the letters a to d and an end."""

import functools
import itertools
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import chisquare

from specdec_cli.config._settings import Request
from specdec_cli.decoding._acceptance import Exact, RejectionSampling
from specdec_cli.decoding._masks import mask_of
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.decoding._stop_conditions import StopConditions
from specdec_cli.drafting._draft_model import DraftModel
from specdec_cli.drafting._draft_runner import DraftRunner
from specdec_cli.drafting._experience import Experience
from specdec_cli.engine.assembly._strategy import policy_for
from specdec_cli.grammar._grammars import serialised
from specdec_cli.grammar._matcher import Matcher
from tests.support.table_models import TableModel, curve_of, decode, random_table, similar_table

END = 4
PROMPT = [0, 1, 2, 3, 1, 0, 2, 1, 3, 3, 0, 1]
TARGET = random_table(3, size=5, spread=0.8)
DRAFT = similar_table(TARGET, 4, error=0.9)
SHORT, LONG = "d[abc](ad|b|c[ab])[cd]?", "([ab]{1,4}cdd|d[abc]){12}"
DRAWS = 800


class Letters:
    size, ends = 5, frozenset([END])
    control_tokens = user_defined_tokens = {}  # noqa: RUF012

    def spelling(self, token):
        return b"<end>" if token == END else b"abcd"[token : token + 1]

    def encode(self, text, *, special):
        return ["abcd".index(letter) for letter in text if letter in "abcd"]


LETTERS = Letters()


@functools.cache
def matchers(pattern):
    """They are kept, so each answer begins by rolling the last one back."""
    grammar = serialised({"lark_grammar": f"start: /{pattern}/"})
    matcher = Matcher.compile(LETTERS, grammar, len(PROMPT))
    return matcher, matcher.for_drafting()


def answer(pattern, sampler, rule=Exact, *, table=DRAFT, suppressed=(), **values):
    request = Request(**{"draft": "model", **values})
    matcher, guide = matchers(pattern)
    rule = rule(sampler, mask_of(suppressed, guide))
    target, model = TableModel(TARGET), TableModel(table)
    experience = Experience(curve_of(lambda width: 0.9 + 0.1 * width))
    runner = DraftRunner(model, curve_of(lambda width: 1e-4), clock=model.clock)
    proposer = DraftModel(runner, rule, LETTERS.size)
    proposer = proposer if request.uses_draft_model else None
    policy = policy_for(request, proposer, experience, LETTERS.ends, (), guide)
    stopping = StopConditions(LETTERS.spelling, LETTERS.ends, (), 200, 10**6)
    mask = mask_of(suppressed, matcher)
    rounds = list(decode(target, PROMPT, policy, rule, stopping, target.clock, mask=mask))
    return SimpleNamespace(
        stats=Statistics.of(rounds), rounds=rounds, draft_calls=len(model.widths)
    )


@pytest.mark.parametrize("temperature", [0, 0.7, 3])
@pytest.mark.parametrize("draft", ["model", "lookup"])
@pytest.mark.parametrize("length", [1, 7, "auto"])
def test_the_same_tokens_as_plain_constrained_decoding(temperature, draft, length):
    for seed in range(3 if temperature else 1):
        sampler = Sampler(temperature, top_k=3, repeat_penalty=1.2, seed=seed)
        plain = answer(LONG, sampler, draft="none").stats
        guessed = answer(LONG, sampler, draft=draft, draft_tokens=length).stats
        assert re.fullmatch(LONG, plain.text) and plain.finish_reason == "eos"
        assert guessed.tokens == plain.tokens and guessed.total.accepted


@pytest.mark.parametrize("draft", ["model", "lookup"])
def test_no_forbidden_guess_is_sent(draft):
    for seed in range(5):
        result, said = answer("[abc]{60}", Sampler(1, seed=seed), draft=draft, draft_tokens=5), 0
        for finished in result.rounds:
            assert {guess.token for guess in finished.guesses} <= {0, 1, 2}
            assert said + len(finished.guesses) <= 60
            said += len(finished.tokens)
        assert result.stats.total.rejected


def test_forced_text_is_a_sure_guess_that_costs_the_draft_nothing():
    result = answer("abcdabcdddcba", Sampler(), draft_tokens=11)
    forced = result.stats.by_source["grammar"]
    assert (forced.drafted, forced.accepted, result.draft_calls) == (11, 11, 0)


@pytest.mark.parametrize("rule", [Exact, RejectionSampling])
def test_a_draft_that_knows_no_allowed_token_does_no_harm(rule):
    only_d = np.broadcast_to(np.where(np.arange(5) == 3, 0, -np.inf), TARGET.shape)
    result = answer("[ab]{20}", Sampler(1), rule, table=only_d, draft_tokens=3)
    assert re.fullmatch("[ab]{20}", result.stats.text) and result.stats.total.drafted


def test_a_suppressed_token_is_said_only_where_nothing_else_fits():
    text = answer("[abc]{30}a", Sampler(2), suppressed=[0], draft_tokens=3).stats.text
    assert re.fullmatch("[bc]{30}a", text)


def constrained_distribution():
    """By Python's regular expressions: at each step, the softmax over what can still fit."""
    words = ("".join(each) for n in range(6) for each in itertools.product("abcd", repeat=n))
    language = [word + "e" for word in words if re.fullmatch(SHORT, word)]
    chances = dict.fromkeys(language, 1.0)
    for word in language:
        history = list(PROMPT)
        for at, letter in enumerate(word):
            possible = {each[at] for each in language if each.startswith(word[:at])}
            weights = dict(zip("abcde", np.exp(TARGET[history[-2], history[-1]]), strict=True))
            chances[word] *= weights[letter] / sum(weights[each] for each in possible)
            history.append("abcde".index(letter))
    return chances


class JudgesByTheUnmaskedDraft(RejectionSampling):
    """The mistake at hand: a guess is drawn through the mask, but q is taken from before it."""

    def propose(self, logits, history, round_start):
        proposal = super().propose(logits, history, round_start)
        return proposal._replace(drawn_from=self.sampler.distribution(logits, history))


def p_value(rule, **values):
    all_stats = [
        answer(SHORT, Sampler(1, seed=seed), rule, **values).stats for seed in range(DRAWS)
    ]
    seen, expected = Counter(stats.text + "e" for stats in all_stats), constrained_distribution()
    assert set(seen) <= set(expected)
    assert sum(stats.total.rejected for stats in all_stats) > DRAWS / 10
    counts = [seen[word] for word in expected]
    return chisquare(counts, [DRAWS * chance for chance in expected.values()]).pvalue


@pytest.mark.parametrize(("draft", "length"), [("model", 3), ("model", "auto"), ("lookup", 3)])
def test_rejection_keeps_the_constrained_distribution(draft, length):
    assert p_value(RejectionSampling, draft=draft, draft_tokens=length) > 0.001


def test_the_same_test_rejects_a_biased_rule():
    assert p_value(JudgesByTheUnmaskedDraft, draft_tokens=3) < 1e-6
