"""Each variant of attention against float64 and against llama.cpp, on each instruction set."""

from ctypes import c_void_p
from dataclasses import dataclass, replace

import numpy as np
import pytest

from specdec_cli.backend._library import ggml
from specdec_cli.backend.native._library import runnable
from tests.support.ggml_graphs import Graph


@dataclass(frozen=True)
class Problem:
    queries: np.ndarray  # (token, head, size), as all three lie in llama.cpp's memory
    keys: np.ndarray
    values: np.ndarray
    mask: np.ndarray | None
    sinks: np.ndarray | None
    soft_cap: float
    alibi: float

    @property
    def scale(self):
        return self.queries.shape[-1] ** -0.5

    def run(self, model, threads=1):
        with Graph() as graph:
            sources = [
                graph.tensor(each.swapaxes(0, 1)) for each in (self.queries, self.keys, self.values)
            ]
            mask = None if self.mask is None else graph.tensor(np.ascontiguousarray(self.mask))
            node = graph.node(
                "flash_attn_ext", *sources, mask, self.scale, self.alibi, self.soft_cap
            )
            if self.sinks is not None:
                add = ggml("ggml_flash_attn_ext_add_sinks", None, c_void_p, c_void_p)
                add(node, graph.tensor(self.sinks))
            return graph.compute(node, model, threads)[0]

    def in_float64(self):
        heads = self.queries.shape[1]
        keys, values = (
            each.astype(np.float64).repeat(heads // each.shape[1], 1)
            for each in (self.keys, self.values)
        )
        scores = np.einsum("thd,chd->thc", self.queries, keys) * self.scale
        if self.soft_cap:
            scores = self.soft_cap * np.tanh(scores / self.soft_cap)
        if self.mask is not None:
            power = 2 ** int(np.log2(heads))
            steps = np.r_[1 : power + 1, np.arange(heads - power) + 0.5]
            scores += self.mask[:, None] * 2 ** (-self.alibi * steps / power)[:, None]
        weights = np.exp(scores)
        totals = weights.sum(-1) + (0 if self.sinks is None else np.exp(self.sinks))
        return np.einsum("thc,chd->thd", weights / totals[..., None], values)


def problem_of(
    size=64, value_size=None, heads=4, key_heads=2, tokens=5, cells=100, unused=11, window=None,
    soft_cap=0.0, sinks=False, alibi=0.0, masked=True,
):  # fmt: skip
    dice = np.random.default_rng(size + cells)
    behind = np.arange(cells - unused - tokens, cells - unused)[:, None] - np.arange(cells)
    seen = (behind >= 0) & (behind < (window or cells))
    return Problem(
        dice.normal(0, 3, (tokens, heads, size)).astype(np.float32),
        dice.normal(size=(cells, key_heads, size)).astype(np.float16),
        dice.normal(size=(cells, key_heads, value_size or size)).astype(np.float16),
        np.where(seen, -behind * bool(alibi), -np.inf).astype(np.float16) if masked else None,
        dice.normal(4, 4, heads).astype(np.float32) if sinks else None,
        soft_cap,
        alibi,
    )


VARIANTS = {
    "heads of 64": {},
    "heads of 128": {"size": 128, "heads": 7, "key_heads": 1},
    "heads of 256": {"size": 256, "heads": 3, "key_heads": 3, "tokens": 2},
    "odd heads": {"size": 80, "value_size": 48, "tokens": 3},
    "one cell": {"tokens": 1, "cells": 1, "unused": 0},
    "no spare cell": {"cells": 37, "unused": 0},
    "many heads": {"heads": 19, "key_heads": 19, "tokens": 1, "cells": 700},
    "a prompt": {"heads": 6, "tokens": 70, "cells": 256, "unused": 186},
    "sliding window": {"window": 21, "tokens": 40, "cells": 300},
    "soft cap": {"soft_cap": 5.0},
    "sinks": {"sinks": True},
    "alibi": {"alibi": 8.0, "heads": 6},
    "no mask": {"masked": False},
    "all together": {"size": 128, "window": 33, "soft_cap": 30.0, "sinks": True, "tokens": 19},
}
each_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)


@each_variant
def test_it_matches_float64_with_the_same_bits_everywhere(native, variant):
    problem, results = problem_of(**variant), []
    for name in runnable():
        with native(name) as model:
            results += [problem.run(model, threads) for threads in (1, 5)]
    assert len({result.tobytes() for result in results}) == 1
    np.testing.assert_allclose(results[0], problem.in_float64(), atol=2e-5)
    np.testing.assert_allclose(results[0], problem.run(None), atol=2e-2)  # It rounds the queries.


@pytest.mark.parametrize("name", runnable())
def test_a_token_has_the_same_bits_alone(native, name):
    problem = problem_of(tokens=37, cells=200, window=90, sinks=True)
    with native(name) as model:
        whole = problem.run(model)
        for part in (slice(0, 1), slice(5, 8), slice(20, 37)):
            fewer = replace(problem, queries=problem.queries[part], mask=problem.mask[part])
            assert fewer.run(model, threads=2).tobytes() == whole[part].tobytes()


@pytest.mark.parametrize("name", runnable())
@pytest.mark.parametrize("dropped", [1, 13, 40])
def test_hidden_cells_may_come_and_go(native, name, dropped):
    """A saved sliding-window cache comes back without its old cells, so the others move."""
    problem = problem_of(cells=200, window=90)
    kept = slice(dropped, -3)
    moved = replace(
        problem, keys=problem.keys[kept], values=problem.values[kept], mask=problem.mask[:, kept]
    )
    with native(name) as model:
        assert moved.run(model).tobytes() == problem.run(model).tobytes()
