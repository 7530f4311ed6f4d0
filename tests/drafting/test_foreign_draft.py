"""A draft that knows the text, on pairs of llama.cpp's real vocabularies. No weights are used."""

import functools
from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import pytest

from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._pausing import finish
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting._draft_runner import DraftRunner
from specdec_cli.drafting._excerpt import Excerpt
from specdec_cli.drafting._fused_drafter import FusedDrafter
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import FixedLength
from specdec_cli.drafting.foreign._foreign_draft import ForeignDraft
from specdec_cli.drafting.foreign._spellings import Spellings
from specdec_cli.drafting.foreign._text import DraftText
from tests.support.llama_cpp_source import llama_cpp_source
from tests.support.table_models import Clock, curve_of, run

# A language model wrote these.
TEXTS = {
    "prose": (
        "Tides are the rise and fall of the sea, caused by the Moon's gravitational pull.\n\n"
        'Sailors didn\'t need Newton to notice: "the water answers the Moon," they said. '
        "Notwithstanding innumerable complications (coastlines, depth), forecasts are superb.\n"
    ),
    "chinese": "潮汐是海水在月球引力作用下的周期性涨落。每天有两次高潮、两次低潮。饕餮也看潮。",
    "emoji": "Beach day 🌊🏖️ with the family 👨‍👩‍👧‍👦, then 🍕 and 🇵🇹 fado 🎶. Ça va très bien 😀!",
    "digits": "In 1871 it cost 1234567.89, 40 over 2024-03-17's 3.14159e10; 007 + 12 = 19.",
    "indentation": (
        "def total(rows):\n    result = 0\n    for row in rows:\n        if row.ok:\n"
        "            result += row.size  # bytes\n\n    return result\n\n\n"
        'int main() {\n\tif (x) {\n\t\treturn -1;\n\t}\n}\n{\n  "a": [\n    1,\n    2\n  ]\n}\n'
    ),
}
# Byte-level BPE, with digits alone or in threes; SentencePiece, with a leading space or without.
PAIRS = [
    ("llama-bpe", "starcoder"),
    ("starcoder", "llama-bpe"),
    ("llama-bpe", "llama-spm"),
    ("llama-spm", "gpt-2"),
    ("gemma-4", "llama-spm"),
    ("llama-spm", "gemma-4"),
]
PROMPT = [1000]
RULE = Exact(Sampler())


@functools.cache
def vocabulary(name):
    tokenizer = Tokenizer(llama_cpp_source() / "models" / f"ggml-vocab-{name}.gguf")
    return tokenizer, Spellings(tokenizer)


def proposer_for(runner, target, draft, rule=RULE):
    text = DraftText(vocabulary(draft)[1], PROMPT)
    return ForeignDraft(runner, rule, vocabulary(target)[1], text, len(PROMPT))


class Knowing:
    """Continues its text as its tokenizer would cut it, from whichever byte it is asked at."""

    def __init__(self, name, text, margin=30):
        self.tokenizer, self.clock = vocabulary(name)[0], Clock()
        self.tokens = self.tokenizer.encode("", text, special=True)
        self._spell = functools.cache(self.tokenizer.spelling)
        self._text = b"".join(map(self._spell, self.tokens))
        self._starts = [0, *accumulate(len(self._spell(token)) for token in self.tokens)]
        self._by_bytes = vocabulary(name)[1].token_of
        self.calls, self._margin = 0, margin

    def start(self, prompt):
        return self._row(prompt), 0.0

    def score(self, tokens, guesses, count):
        self.calls += 1
        sequence = [*tokens, *guesses]
        return (self._row(sequence[:end]) for end in range(len(sequence) + 1)[-count:])

    def _row(self, sequence):
        written = b"".join(map(self._spell, sequence[len(PROMPT) :]))
        row, at = np.full(self.tokenizer.size, -self._margin, np.float32), len(written)
        if not self._text[:-1].startswith(written):
            row[PROMPT] = 0
        elif at in self._starts:
            row[self.tokens[self._starts.index(at)]] = 0
        else:
            ends = range(min(start for start in self._starts if start > at), at, -1)
            row[next(filter(None, (self._by_bytes.get(self._text[at:end]) for end in ends)))] = 0
        return row


def answer(target, draft, text, length, lookup=None, margin=30):
    writer, guesser = Knowing(target, text), Knowing(draft, text, margin)
    runner = DraftRunner(guesser, curve_of(lambda width: 1e-3))
    proposer = proposer_for(runner, target, draft)
    policy = FixedLength(FusedDrafter(proposer, lookup), length)
    stats = Statistics.of(run(writer, PROMPT, policy, RULE, len(writer.tokens)))
    assert stats.tokens == writer.tokens
    return stats, guesser


@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize(("target", "draft"), PAIRS)
def test_a_draft_that_knows_the_text_has_nearly_every_guess_accepted(target, draft, kind):
    for length in (1, 4):  # Rounds end at other places, some of them within a character.
        total = answer(target, draft, TEXTS[kind], length)[0].total
        assert total.accepted > 10
        assert total.rejected <= 1


@pytest.mark.parametrize(("target", "draft"), PAIRS[:4])
def test_lookups_wrong_guesses_do_not_lead_it_astray(target, draft):
    text = "\n".join(TEXTS.values())
    decoy = vocabulary(target)[0].encode(text.replace("e ", "ey "), special=False)
    total = answer(target, draft, text, 3, LookupDrafter(decoy))[0].total
    assert total.accepted > 0.95 * total.drafted


@pytest.mark.parametrize(
    ("target", "marker"), [("llama-bpe", "<|start_header_id|>"), ("gemma-4", "<|turn>")]
)
def test_a_control_token_is_guessed_from_its_spelling(target, marker):
    stats, _ = answer(target, "gpt-2", f"Let me check.{marker} tides(port) is the call.", 2)
    assert vocabulary(target)[0].control_tokens[marker] in stats.tokens
    assert stats.total.rejected == 0


def test_a_doubtful_word_takes_no_step_of_lookahead():
    text = "The water comes in and the water goes out again as the day turns into night"
    stats, draft = answer("llama-bpe", "gpt-2", text, 1, margin=8.9)
    assert stats.total.rejected == 0
    assert draft.calls == stats.total.drafted


def test_a_guess_that_takes_several_steps_is_priced_so_and_a_doubtful_one_is_not_finished():
    def steps(margin):
        writer = Knowing("gemma-4", TEXTS["chinese"])
        runner = DraftRunner(Knowing("gpt-2", TEXTS["chinese"], margin), curve_of(lambda width: 1))
        proposer = proposer_for(runner, "gemma-4", "gpt-2")
        run(writer, PROMPT, FixedLength(FusedDrafter(proposer, None), 1), RULE, 20)
        return proposer.price([])[0] / runner.curve.seconds(1, 0)

    assert steps(margin=30) > 2.5
    assert steps(margin=8.9) < 1.2


def test_the_work_of_a_round_does_not_grow_with_the_answer(monkeypatch):
    tokenizer, sizes = vocabulary("starcoder")[0], []
    encode, score = tokenizer.encode, Knowing.score
    text = "".join(f"Row {number} is fine. " for number in range(100))
    writer, guesser = Knowing("llama-bpe", text), Knowing("starcoder", text[::-1])

    def counted(*pieces, special):
        sizes.append(sum(map(len, pieces)))
        return encode(*pieces, special=special)

    def bounded(tokens, guesses, count):
        assert len(tokens) + len(guesses) < 128 + 16
        return score(guesser, tokens, guesses, count)

    monkeypatch.setattr(tokenizer, "encode", counted)
    guesser.score = bounded
    runner = DraftRunner(guesser, curve_of(lambda width: 1e-3), Excerpt(32, context=128))
    proposer = proposer_for(runner, "llama-bpe", "starcoder")
    rounds = run(writer, PROMPT, FixedLength(FusedDrafter(proposer, None), 1), RULE, 500)
    assert len(rounds) > 450
    assert max(sizes) < 40


@pytest.mark.parametrize(("target", "draft"), [*PAIRS[:4], ("llama-bpe", "bert-bge")])
def test_the_drafts_tokens_follow_any_tokens_of_the_target(target, draft):
    """Among the first ids are control tokens and bytes that make no character."""
    theirs, ours, dice = vocabulary(target)[1], vocabulary(draft)[1], np.random.default_rng(0)
    rows = dice.normal(0, 4, (7, len(ours.of))).astype(np.float32)
    model = SimpleNamespace(score=lambda tokens, rest, count: rows[dice.integers(7, size=count)])
    runner, text = DraftRunner(model, curve_of(lambda width: 1e-3)), DraftText(ours, PROMPT)
    proposer, tokens = ForeignDraft(runner, RULE, theirs, text, len(PROMPT)), list(PROMPT)
    for _ in range(60):
        proposer.begin_round(tokens)
        made = []
        for _ in range(dice.integers(4)):
            proposal = finish(proposer.propose(tokens, made, dice.integers(400, size=2).tolist()))
            assert 0 < proposal.certainty <= 1.001
            made.append(proposal.token if dice.random() < 0.7 else int(dice.integers(400)))
        tokens = [*tokens, *made[: dice.integers(4)], int(dice.integers(400))]
    proposer.begin_round(tokens)
    assert text.since(0).startswith(theirs.join(tokens[1:]))
    assert len(ours.join(text.tokens[1:])) == len(text)


def test_a_grammar_steers_the_draft_by_the_targets_tokens():
    allowed = vocabulary("llama-bpe")[1].token_of[b" two"]

    def mask(logits, history):
        return np.where(np.arange(len(logits)) == allowed, logits, -np.inf)

    runner = DraftRunner(Knowing("gpt-2", "One three"), curve_of(lambda width: 1e-3))
    proposer = proposer_for(runner, "llama-bpe", "gpt-2", Exact(Sampler(), mask))
    proposer.begin_round(tokens := [*PROMPT, vocabulary("llama-bpe")[1].token_of[b"One"]])
    assert finish(proposer.propose(tokens, [], [])).token == allowed


@pytest.mark.parametrize("name", ["llama-bpe", "llama-spm", "gemma-4", "starcoder"])
def test_any_bytes_are_split_into_tokens_that_spell_them(name):
    spellings, whole = vocabulary(name)[1], (" <s>a" + TEXTS["emoji"]).encode()
    for text in (whole[start:end] for start in range(0, 24, 5) for end in range(24, 60, 7)):
        assert spellings.join(spellings.split(text)) == text


def test_a_tokenizer_that_alters_its_text_still_keeps_the_offsets():
    spellings, text = vocabulary("bert-bge")[1], "Tides  RISE\n🌊".encode()
    assert len(spellings.join(spellings.split(text))) == len(text)
