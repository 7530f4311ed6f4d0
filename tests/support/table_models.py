"""Models whose logits come from a table, so that the algorithm runs in microseconds."""

import numpy as np

from specdec_cli.decoding._costs import CostCurve, Costs
from specdec_cli.decoding._pausing import at_once, finish
from specdec_cli.decoding._records import Guess
from specdec_cli.decoding._sequence import Sequence
from specdec_cli.decoding._stop_conditions import StopConditions
from specdec_cli.drafting._draft_model import DraftModel
from specdec_cli.drafting._draft_runner import DraftRunner
from specdec_cli.drafting._fused_drafter import FusedDrafter


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


class TableModel:
    """Logits depend on the last two tokens. A call moves the clock by `cost(new tokens)`."""

    def __init__(self, table, clock=None, cost=lambda width: 0.0):
        self.table = np.asarray(table, np.float32)
        self.clock = clock or Clock()
        self.cost = cost
        self.held = []
        self.widths = []

    def row(self, sequence):
        return self.table[sequence[-2:][0] % len(self.table), sequence[-1] % len(self.table)]

    def start(self, prompt):
        self.held = list(prompt)
        return self.row(prompt), 0.0

    def score(self, tokens, guesses, count):
        sequence = [*tokens, *guesses]
        kept = min(len(self.held), len(sequence) - count)
        while self.held[:kept] != sequence[:kept]:
            kept -= 1
        self.held = sequence
        self.widths.append(len(sequence) - kept)
        self.clock.now += self.cost(self.widths[-1])
        for end in range(len(sequence) - count, len(sequence)):
            yield self.row(sequence[: end + 1])


def random_table(seed, size=6, spread=1.5):
    return np.random.default_rng(seed).normal(0, spread, (size, size, size))


def similar_table(table, seed, error=1.0):
    return table + np.random.default_rng(seed).normal(0, error, table.shape)


def costs_of(cost, widest=16, **more):
    by_size = {width: cost(width) for width in range(1, widest + 1)}
    return Costs(by_size, prefill_per_token=cost(100) / 100, **more)


def model_drafter(model, rule, lookup=None, vocabulary=None, context=10**6, on_outgrown=None):
    curve = curve_of(lambda width: model.cost(width) or 1e-4)
    runner = DraftRunner(model, curve, clock=model.clock)
    size = vocabulary or model.table.shape[-1]
    draft = DraftModel(runner, rule, size, context, on_outgrown or (lambda: None))
    return FusedDrafter(draft, lookup)


class Scripted:
    """A policy that guesses whatever `guess(tokens)` returns."""

    def __init__(self, guess):
        self._guess = guess

    def prepare(self, prompt, room, prefill_seconds):
        pass

    def draft(self, tokens, room):
        return at_once([Guess(token, "draft", 0.5) for token in self._guess(tokens)[:room]])

    def observe(self, finished):
        pass


def letter(token):
    return bytes([ord("a") + token % 26])


def decode(target, prompt, policy, rule, stopping, clock, **options):
    """The rounds of one sequence, as the engine makes them."""
    sequence = Sequence(prompt, policy, rule, stopping, clock, **options)
    yield (finished := sequence.begin(*target.start(prompt)))
    while not finished.finish_reason:
        began = clock()
        guesses = finish(sequence.propose())
        drafted = clock()
        rows = list(target.score(sequence.tokens, guesses, len(guesses) + 1))
        yield (finished := sequence.accept(rows, drafted - began, clock() - drafted))


def run(model, prompt, policy, rule, tokens, ends=(), stops=(), room=10**6):
    stopping = StopConditions(letter, ends, stops, tokens, room)
    return list(decode(model, prompt, policy, rule, stopping, model.clock))


def curve_of(cost, **more):
    return CostCurve(costs_of(cost, **more))
