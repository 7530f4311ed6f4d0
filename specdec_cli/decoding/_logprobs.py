"""The model's own log-probabilities, before temperature, penalties, filters and grammar."""

from typing import NamedTuple

import numpy as np

from specdec_cli.decoding._row import Logits, Row

_IMPOSSIBLE = -9999.0  # What OpenAI writes, since JSON has no minus infinity.


class Logprobs(NamedTuple):
    token: int
    logprob: float
    top: tuple[tuple[int, float], ...]  # The likeliest tokens, best first, each with its own.


def logprobs_of(logits: Logits, token: int, top: int) -> Logprobs:
    """Return the log-probabilities of `token` and of the `top` likeliest. Ties go by token id."""
    best = logits.max()
    log_total = float(best) + float(np.log(np.exp(logits - best).sum(dtype=np.float64)))

    def logprob(token: int) -> float:
        return max(_IMPOSSIBLE, float(logits[token]) - log_total)

    likeliest: list[int] = []
    if top:
        candidates = np.flatnonzero(logits >= Row(logits, 1.0).floor_of_top(top))
        likeliest = candidates[np.argsort(-logits[candidates], kind="stable")[:top]].tolist()
    return Logprobs(token, logprob(token), tuple((each, logprob(each)) for each in likeliest))
