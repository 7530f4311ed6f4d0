"""The most of a model that given amounts of memory can hold, and which device takes what."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from specdec_cli.backend.placement._footprint import Footprint

_BISECTIONS = 30


@dataclass(frozen=True)
class Layout:
    """A `Placement` without its devices."""

    layers: int
    cpu_experts: int = 0
    split: tuple[int, ...] = ()  # Empty for a single device.

    def is_whole(self, cpu_experts: int | None) -> bool:
        """Whether nothing stays on the CPU but the experts that were asked to."""
        return self.layers < 0 and self.cpu_experts == (cpu_experts or 0)


def fit(
    model: Footprint, budgets: Sequence[int], layers: int | None, cpu_experts: int | None
) -> Layout:
    """Returns the best layout that fits. Given `layers` or `cpu_experts` are kept even if not."""
    for count, experts in _best_first(model, layers, cpu_experts):
        sizes = model.offloaded(count, experts)
        room = [budget - model.beside_layers(count, experts) for budget in budgets]
        if layers is not None or sum(_fill(sizes, room)) == len(sizes):
            return Layout(count, experts, _balanced(sizes, room) if len(budgets) > 1 else ())
    return Layout(0)


def taken(model: Footprint, layout: Layout) -> list[int]:
    """Returns the bytes on each device, if the layout has any layers."""
    sizes = model.offloaded(layout.layers, layout.cpu_experts)
    beside = model.beside_layers(layout.layers, layout.cpu_experts)
    edges = accumulate(layout.split or (len(sizes),), initial=0)
    return [sum(sizes[first:end]) + beside if end > first else 0 for first, end in pairwise(edges)]


def _best_first(
    model: Footprint, layers: int | None, cpu_experts: int | None
) -> Iterator[tuple[int, int]]:
    """Experts leave the GPU before whole layers do: a token reads only a few of them."""
    if layers is not None:
        yield layers, cpu_experts or 0
        return
    choices = range(model.expert_layers + 1) if cpu_experts is None else [cpu_experts]
    yield from ((-1, experts) for experts in choices)
    yield from ((count, choices[-1]) for count in range(len(model.layers) - 1, 0, -1))


def _fill(sizes: Sequence[int], room: Sequence[float]) -> tuple[int, ...]:
    """Returns how many layers each device takes, in order. Some may be left over."""
    counts: list[int] = []
    for free in room:
        counts.append(sum(total <= free for total in accumulate(sizes[sum(counts) :])))
    return tuple(counts)


def _balanced(sizes: Sequence[int], room: Sequence[int]) -> tuple[int, ...]:
    """Returns the split that leaves the fullest device most room for its KV cache to grow."""
    shares = [max(free, 1) for free in room]
    low, high = 0.0, (sum(sizes) + 1) / max(shares)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        enough = sum(_fill(sizes, [middle * share for share in shares])) == len(sizes)
        low, high = (low, middle) if enough else (middle, high)
    return _fill(sizes, [high * share for share in shares])
