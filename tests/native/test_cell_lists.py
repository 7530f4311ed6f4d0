"""Sequences that share a KV cache. These tests are here so that the sanitizers run them too."""

import random

import numpy as np
import pytest

from specdec_cli.backend._token_batch import Span
from tests.support.contexts import context_of, logits_in_calls
from tests.support.tiny_models import write_tiny_model

SLOTS, LENGTH, COMMON_START = 3, 60, 20


@pytest.mark.parametrize("architecture", ["llama", "sliding-window"])
def test_cells_in_any_order_give_the_logits_of_a_cache_of_ones_own(tmp_path, architecture):
    path = write_tiny_model(tmp_path / "m.gguf", architecture, quant="Q8_0")
    dice = random.Random(0)
    start = dice.choices(range(256), k=COMMON_START)
    texts = [start + dice.choices(range(256), k=LENGTH - COMMON_START) for _ in range(SLOTS)]
    with context_of(path) as context:
        expected = [logits_in_calls(context, text, [30]) for text in texts]

    with context_of(path, threads=2, slots=SLOTS) as context:
        context.forward([Span(0, start, 0, rows=1)])
        for slot in range(1, SLOTS):
            context.share(0, slot, COMMON_START)
        assert context.used_cells == COMMON_START
        held = dict.fromkeys(range(SLOTS), COMMON_START)
        for turn in range(8):
            parts = {slot: texts[slot][at : at + dice.randint(1, 5)] for slot, at in held.items()}
            spans = [Span(slot, part, held[slot], len(part)) for slot, part in parts.items()]
            dice.shuffle(spans)
            for span, rows in zip(spans, context.forward(spans), strict=True):
                alone = [expected[span.slot][span.position + row] for row in range(span.rows)]
                assert rows.tobytes() == np.array(alone).tobytes()
            for span in spans:  # The cells that one gives back go to another.
                held[span.slot] += dice.randint(0, span.rows)
                context.trim(held[span.slot], span.slot)
            if turn == 4:
                context.resize_keeping_all(2 * context.size)
