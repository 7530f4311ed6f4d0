"""A draft reads fewer bytes: 5-bit weights, and only the likely rows of its head."""

from contextlib import closing

import numpy as np
import pytest

from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._runner import Runner
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.backend.native import _library
from tests.support.contexts import context_of, logits_in_calls
from tests.support.engines import loaded
from tests.support.ggml_graphs import Graph, Type, dequantized, quantized
from tests.support.tiny_models import VOCAB_SIZE, write_tiny_model

VOCABULARY, TRIMMED = 18432, -1e4
COMMON, RARE, OTHER_RARE = list(range(40, 60)), 12000, 15000


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "m.gguf"
    return write_tiny_model(path, quant="Q8_0", extra_vocab=VOCABULARY - VOCAB_SIZE)


def last_row(context, tokens, width=32):
    return logits_in_calls(context, tokens, [width])[len(tokens) - 1]


@pytest.mark.parametrize("kind", [Type.Q8_0, Type.F16, Type.BF16, Type.Q4_0])
def test_wide_formats_become_llama_cpps_q5_0_and_others_stay(kind):
    dice = np.random.default_rng(0)
    stored = quantized(dice.normal(size=(45, 96)), kind)
    inputs = dice.normal(size=(3, 96)).astype(np.float32)

    def product(stored, kind, requantize):
        with (
            closing(_library.NativeModel(1 << 20, requantize=requantize)) as model,
            Graph() as graph,
        ):
            sources = graph.tensor(stored, kind, 96, mapped=True), graph.tensor(inputs)
            return graph.compute(graph.node("mul_mat", *sources), model, threads=2).tobytes()

    fewer = quantized(dequantized(stored, kind, 96), Type.Q5_0), Type.Q5_0
    expected = product(*((stored, kind) if kind == Type.Q4_0 else fewer), requantize=False)
    assert product(stored, kind, requantize=True) == expected


def test_the_head_keeps_the_first_third_the_last_ids_and_what_the_text_holds(model):
    text = [RARE, *COMMON]
    with context_of(model) as target, context_of(model, draft=True) as draft:
        whole, trimmed = last_row(target, text), last_row(draft, text)
    kept = [*range(6144), *range(RARE, RARE + 32), *range(VOCABULARY - 288, VOCABULARY)]
    assert np.flatnonzero(trimmed != TRIMMED).tolist() == kept
    assert (trimmed[kept] == whole[kept]).all()
    assert TRIMMED not in whole


def test_a_text_of_rare_tokens_gets_the_whole_head(model):
    with context_of(model, draft=True) as draft:
        assert TRIMMED not in last_row(draft, [RARE, OTHER_RARE, *COMMON[:4]])


def test_the_kept_rows_depend_on_the_text_and_not_on_how_it_got_there(model):
    text = [RARE, *COMMON]
    with context_of(model, draft=True) as context:
        expected = last_row(context, text).tobytes()
        assert last_row(context, text, width=1).tobytes() == expected
        draft = LlamaModel(Runner(context), batch_invariant=True)
        draft.reset()
        draft.start(text[:-1])
        list(draft.score(text[:-1], [OTHER_RARE], 1))  # A guess that is taken back.
        assert next(draft.score(text, [], 1)).tobytes() == expected
        saved = draft.cache.export()
        draft.start([OTHER_RARE, *COMMON])
        assert draft.runner.restore(draft.cache, saved)
        assert next(draft.score(text, [], 1)).tobytes() == expected


@pytest.mark.parametrize("accept", ["exact", "rejection"])
def test_the_target_still_writes_a_token_that_its_draft_has_trimmed(model, tmp_path, accept):
    extra = VOCABULARY - VOCAB_SIZE
    target = write_tiny_model(tmp_path / "t.gguf", extra_vocab=extra, favour=RARE)
    with loaded(target, model, threads=1, max_tokens=6, draft_tokens=2, lookup=False) as generate:
        stats = generate(COMMON, accept=accept, temperature=0.8)
    assert stats.tokens == [RARE] * 6
    assert stats.total.rejected


@pytest.mark.weights
def test_a_real_draft_is_smaller_and_mostly_agrees_with_itself(smollm2):
    text = (
        "The lighthouse keeper climbed the stairs every evening, and his cat followed him to the "
        "top, where they watched the ships go by until the sun had set."
    )
    tokens, choices, sizes = Tokenizer(smollm2()).encode(text, special=False), [], []
    for draft in (False, True):
        with context_of(smollm2(), draft=draft) as context:
            rows = logits_in_calls(context, tokens, [16]).values()
            choices.append(np.array([row.argmax() for row in rows]))
            sizes.append(context.native.copied_bytes)
    assert sizes[1] == pytest.approx(sizes[0] * 22 / 34, rel=0.01)
    assert (choices[0] == choices[1]).mean() > 0.75
