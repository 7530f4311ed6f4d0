"""The one loop. Plain decoding is this with a policy that never guesses."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._ending import Ending
from specdec_cli.decoding._masks import Mask, unmasked
from specdec_cli.decoding._protocols import Model, Policy
from specdec_cli.decoding._records import Guess, Rejection, Round
from specdec_cli.decoding._sampling import Logits


def decode(
    target: Model,
    prompt: Sequence[int],
    policy: Policy,
    rule: Exact,
    ending: Ending,
    clock: Callable[[], float] = time.perf_counter,
    *,
    mask: Mask = unmasked,
    explain: bool = True,
) -> Iterator[Round]:
    history = list(prompt)
    first_row, prefill_seconds = target.start(prompt)
    origin = clock() - prefill_seconds
    policy.prepare(prompt, ending.remaining - 1, prefill_seconds)
    guesses: list[Guess] = []
    rows: Iterable[Logits] = [first_row]
    for index in count():
        position, began = len(history), clock()
        if index > 0:
            guesses = policy.draft(history, room=ending.remaining - 1)
        drafted = clock()
        if index > 0:
            rows = target.score(history, [guess.token for guess in guesses], len(guesses) + 1)

        texts, given_up, accepted, rejection = [], [], 0, None
        for guess, row in zip([*guesses, None], rows, strict=False):  # row: (vocabulary,)
            row = mask(row, history)
            judged = rule.judge(row, history, guess)
            if guess and guess.token == judged.token:
                accepted += 1
            elif guess and explain:
                rejection = rule.explain(row, history, guess, judged.token)
            elif guess:
                rejection = Rejection(guess, judged.token)
            if judged.given_up is not None:
                given_up.append(judged.given_up)
            history.append(judged.token)
            texts.append(ending.push(judged.token))
            if rejection or ending.reason:
                break

        verified = clock()
        finished = Round(
            index=index,
            position=position,
            tokens=tuple(history[position:]),
            texts=tuple(texts),
            guesses=tuple(guesses[: len(texts)] if ending.reason else guesses),
            accepted=accepted,
            rejection=rejection,
            given_up=tuple(given_up),
            draft_seconds=drafted - began,
            verify_seconds=verified - drafted,
            elapsed=verified - origin,
            finish_reason=ending.reason,
        )
        yield finished
        if ending.reason:
            return
        policy.observe(finished)
