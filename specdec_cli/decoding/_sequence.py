"""One request's tokens, sampler, drafter and stop conditions. It calls no target."""

import time
from collections.abc import Callable, Iterable

from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._logprobs import logprobs_of
from specdec_cli.decoding._masks import Mask, unmasked
from specdec_cli.decoding._pausing import Pausing
from specdec_cli.decoding._protocols import Policy
from specdec_cli.decoding._records import Guess, Rejection, Round
from specdec_cli.decoding._sampling import Logits
from specdec_cli.decoding._stop_conditions import StopConditions


class Sequence:
    """A round is `propose`, the target's pass, and `accept`.

    Plain decoding is the same with a policy that never guesses.
    """

    def __init__(
        self,
        prompt: Iterable[int],
        policy: Policy,
        rule: Exact,
        stopping: StopConditions,
        clock: Callable[[], float] = time.perf_counter,
        *,
        mask: Mask = unmasked,
        explain: bool = True,
        logprobs: int | None = None,
    ) -> None:
        self.tokens = list(prompt)
        self._policy, self._rule, self._stopping = policy, rule, stopping
        self._clock, self._mask, self._explain = clock, mask, explain
        self._logprobs = logprobs  # How many of the likeliest tokens to report, if any.
        self._guesses: list[Guess] = []
        self._rounds = 0
        self._origin = 0.0

    def begin(self, row: Logits, prefill_seconds: float) -> Round:
        """Round 0, from the logits that follow the prompt."""
        self._origin = self._clock() - prefill_seconds
        self._policy.prepare(self.tokens, self._stopping.remaining - 1, prefill_seconds)
        return self.accept([row], 0.0, 0.0)

    def propose(self) -> Pausing[list[int]]:
        """The guesses for the target to check."""
        self._guesses = yield from self._policy.draft(self.tokens, self._stopping.remaining - 1)
        return [guess.token for guess in self._guesses]

    def accept(self, rows: Iterable[Logits], draft_seconds: float, verify_seconds: float) -> Round:
        """Keep guesses up to the first wrong one, and add the target's own token."""
        history, guesses, rule, stopping = self.tokens, self._guesses, self._rule, self._stopping
        position, texts, given_up, accepted, rejection = len(history), [], [], 0, None
        logprobs = []
        for guess, logits in zip([*guesses, None], rows, strict=False):  # logits: (vocabulary,)
            row = self._mask(logits, history)
            judged = rule.judge(row, history, guess)
            if guess and guess.token == judged.token:
                accepted += 1
            elif guess and self._explain:
                rejection = rule.explain(row, history, guess, judged.token)
            elif guess:
                rejection = Rejection(guess, judged.token)
            if judged.given_up is not None:
                given_up.append(judged.given_up)
            if self._logprobs is not None:
                logprobs.append(logprobs_of(logits, judged.token, self._logprobs))
            history.append(judged.token)
            texts.append(stopping.push(judged.token))
            if rejection or stopping.reason:
                break

        finished = Round(
            index=self._rounds,
            position=position,
            tokens=tuple(history[position:]),
            texts=tuple(texts),
            guesses=tuple(guesses[: len(texts)] if stopping.reason else guesses),
            accepted=accepted,
            rejection=rejection,
            given_up=tuple(given_up),
            draft_seconds=draft_seconds,
            verify_seconds=verify_seconds,
            elapsed=self._clock() - self._origin,
            finish_reason=stopping.reason,
            logprobs=tuple(logprobs),
        )
        self._rounds += 1
        self._policy.observe(finished)
        return finished
