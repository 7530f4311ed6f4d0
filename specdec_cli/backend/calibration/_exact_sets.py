"""Which of several sets of agreeing widths a GPU uses. Each set has bits of its own."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

from specdec_cli.backend._decisions import Decision

Widths = tuple[int, ...]

# How often a guess is right, and its cost in steps of the target: text that cannot be guessed,
# prose with a draft, and an edit with lookup. Fixed, so that the drafter in use changes no token.
_WORKLOADS = ((0.0, 0.0), (0.7, 0.1), (0.9, 0.0))
_CLEAR_GAIN = 1.05  # A close call goes to the narrower set.
_DEAREST_SINGLE = 1.25  # No gain elsewhere is worth slowing plain decoding by more.


def choose(
    sets: Sequence[Widths], seconds: Mapping[int, float], key: object, widest_round: int
) -> Widths:
    """Timings decide once. Where that cannot be remembered, they have no say."""
    decision = Decision("widths", (key, sets), list[int])
    if (before := tuple(decision.read() or ())) in sets:
        return before
    best = narrowest = sets[0]
    step = seconds[narrowest[0]]

    def speed(widths: Widths) -> float:
        usable = [width for width in widths if width <= widest_round] or widths[:1]
        return expected_speed({width: seconds[width] / step for width in usable})

    for widths in sets[1:]:
        affordable = widths[0] <= widest_round and seconds[widths[0]] <= _DEAREST_SINGLE * step
        if affordable and speed(widths) > _CLEAR_GAIN * speed(best):
            best = widths
    return best if len(sets) > 1 and decision.write(list(best)) else narrowest


def expected_speed(steps: Mapping[int, float]) -> float:
    """Tokens for each step, when each workload makes its best number of guesses."""
    return geometric_mean(
        max(
            sum(right**kept for kept in range(guesses + 1)) / (cost + guesses * guess_cost)
            for width, cost in steps.items()
            for guesses in range(width)
        )
        for right, guess_cost in _WORKLOADS
    )
