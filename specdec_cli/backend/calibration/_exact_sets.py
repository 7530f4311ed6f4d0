"""Which of several sets of agreeing batch sizes a GPU uses. Each set has bits of its own."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

from specdec_cli.backend._decisions import Decision
from specdec_cli.backend.calibration._probe import Sizes

# How often a guess is right, and its cost in steps of the target: text that cannot be guessed,
# prose with a draft, and an edit with lookup. Fixed, so that the drafter in use changes no token.
_WORKLOADS = ((0.0, 0.0), (0.7, 0.1), (0.9, 0.0))
_CLEAR_GAIN = 1.05  # A close call goes to the set of smaller sizes.
_SLOWEST_PLAIN_STEP = 1.25  # No gain elsewhere is worth slowing plain decoding by more.


def choose(
    sets: Sequence[Sizes], seconds: Mapping[int, float], key: object, largest_round: int
) -> Sizes:
    """Returns the set that timings once chose, or the first if no choice can be stored."""
    decision = Decision("widths", (key, sets), list[int])
    if (before := tuple(decision.read() or ())) in sets:
        return before
    best = smallest = sets[0]
    step = seconds[smallest[0]]

    def speed(sizes: Sizes) -> float:
        usable = [size for size in sizes if size <= largest_round] or sizes[:1]
        return expected_speed({size: seconds[size] / step for size in usable})

    for sizes in sets[1:]:
        affordable = sizes[0] <= largest_round and seconds[sizes[0]] <= _SLOWEST_PLAIN_STEP * step
        if affordable and speed(sizes) > _CLEAR_GAIN * speed(best):
            best = sizes
    return best if len(sets) > 1 and decision.write(list(best)) else smallest


def expected_speed(steps: Mapping[int, float]) -> float:
    """Returns the tokens for each plain step, if each workload makes its best number of guesses."""
    return geometric_mean(
        max(
            sum(right**kept for kept in range(guesses + 1)) / (cost + guesses * guess_cost)
            for size, cost in steps.items()
            for guesses in range(size)
        )
        for right, guess_cost in _WORKLOADS
    )
