"""One sequence on a target of its own."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._masks import Mask, unmasked
from specdec_cli.decoding._pausing import finish
from specdec_cli.decoding._protocols import Model, Policy
from specdec_cli.decoding._records import Round
from specdec_cli.decoding._sequence import Sequence
from specdec_cli.decoding._stop_conditions import StopConditions


def decode(
    target: Model,
    prompt: Iterable[int],
    policy: Policy,
    rule: Exact,
    stopping: StopConditions,
    clock: Callable[[], float] = time.perf_counter,
    *,
    mask: Mask = unmasked,
    explain: bool = True,
) -> Iterator[Round]:
    sequence = Sequence(prompt, policy, rule, stopping, clock, mask=mask, explain=explain)
    return run_alone(sequence, target, clock)


def run_alone(sequence: Sequence, target: Model, clock: Callable[[], float]) -> Iterator[Round]:
    yield (finished := sequence.begin(*target.start(sequence.tokens)))
    while not finished.finish_reason:
        began = clock()
        guesses = finish(sequence.propose())
        drafted = clock()
        rows = target.score(sequence.tokens, guesses, len(guesses) + 1)
        first = next(rows)
        finished = sequence.accept(chain([first], rows), drafted - began, clock() - drafted)
        yield finished
