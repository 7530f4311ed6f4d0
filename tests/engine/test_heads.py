"""A head changes no token, is found in its target, and is refused where it does not fit."""

import random
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._context import Context
from specdec_cli.config._settings import Settings
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.display._checkup import pair_facts
from specdec_cli.engine._checkup import check_models
from specdec_cli.engine._engine import open_engine
from specdec_cli.engine.loading._defaults import with_model_defaults
from specdec_cli.engine.loading._files import ModelFiles
from tests.engine.test_engine import assert_as_fresh, cancel_in_the_prompt, text
from tests.support.engines import loaded
from tests.support.stand_in_gpus import SimulatedCuda
from tests.support.tiny_heads import (
    counting,
    dflash,
    eagle3,
    gemma4,
    gemma4_assistant,
    llama,
    qwen35,
    write_pair,
)
from tests.support.tiny_models import write_tiny_model

SMALL = {"threads": 1, "max_tokens": 12, "temperature": 0.9, "longest_prompt": 1}


@pytest.mark.parametrize("kernels", ["native", "padded"])
@pytest.mark.parametrize("kind", ["mtp", "assistant", "eagle3", "dflash"])
def test_a_head_changes_no_bit_whatever_came_before(tmp_path, monkeypatch, kind, kernels):
    dice, (target, head) = random.Random(kind), write_pair(tmp_path, kind, noise=2, quant="Q8_0")
    with (
        loaded(target, head, isolated=False, kernels=kernels, **SMALL) as generate,
        loaded(target, kernels=kernels, **SMALL | {"longest_prompt": 1000}) as fresh,
    ):
        history = text(dice, 100)
        for step in ("start", "cancel", "more", "edit", "leave", "undo"):
            if step == "more":
                history += text(dice, 450)
            elif step == "edit":
                history[-30] ^= 1
            elif step == "undo":
                history = history[:-50]
            elif step == "cancel":
                cancel_in_the_prompt(generate, history + text(dice, 90), monkeypatch)
            elif step == "leave":
                list(islice(generate.engine.generate(history, generate.settings.request), 3))
            length = "auto" if step == "edit" else 3
            stats = assert_as_fresh(generate, fresh, history, draft_tokens=length, lookup=False)
            assert stats.total.drafted or length == "auto"
            history += stats.tokens


def test_the_prompt_s_logits_are_not_those_of_a_widened_last_layer(tmp_path, monkeypatch):
    """Kernels whose last layer depends on its number of rows, as a GPU's does."""
    decode = Context.decode

    def by_rows(context, tokens, position, rows):
        widened = context.hidden_output and context.hidden_output.widens and rows < len(tokens)
        return decode(context, tokens, position, rows) + (0.01 if widened else 0)

    monkeypatch.setattr(Context, "decode", by_rows)
    target, values = write_pair(tmp_path, "mtp")[0], SMALL | {"kernels": "flash", "temperature": 0}
    with loaded(target, "mtp", **values) as generate, loaded(target, **values) as fresh:
        stats = assert_as_fresh(generate, fresh, counting(40), draft_tokens=3)
    assert stats.total.accepted == stats.total.drafted > 0


@pytest.mark.parametrize(("token_share", "readings"), [(0.001, 2), (0.5, 1)])
def test_a_prompt_is_read_twice_only_where_that_is_cheap(
    tmp_path, monkeypatch, token_share, readings
):
    widths, decode = [], Context.decode
    with loaded(*write_pair(tmp_path, "mtp"), kernels="flash", **SMALL) as generate:
        costs = generate.engine.costs
        dear = replace(costs, prefill_per_token=token_share * costs.by_size[1])
        generate.engine._contexts.costs = dear
        monkeypatch.setattr(
            Context,
            "decode",
            lambda self, tokens, *rest: widths.append(len(tokens)) or decode(self, tokens, *rest),
        )
        stats = generate(counting(40), temperature=0)
        (head,) = generate.engine.heads.values()
        head.begin(counting(52))
        assert head.calls_for(0) == 1
    assert stats.tokens == counting(52)[40:]
    assert widths.count(40) == readings


def test_a_head_that_would_change_the_target_s_bits_is_left_out(tmp_path, monkeypatch):
    decode, reporter = Context.decode, SilentReporter()
    monkeypatch.setattr(
        Context,
        "decode",
        lambda self, *call, **rows: decode(self, *call, **rows) + bool(self.hidden_output),
    )
    pair, values = write_pair(tmp_path, "eagle3"), SMALL | {"draft_tokens": 3, "lookup": False}
    with loaded(*pair, reporter=reporter, **values) as generate:
        assert not generate(counting(40)).total.drafted
    assert "is not used" in reporter.notices[-1]
    with loaded(*pair, bit_exact=False, **values) as generate:
        assert generate(counting(40)).total.drafted


@pytest.mark.parametrize("accept", ["rejection", "threshold"])
def test_where_guesses_decide_the_tokens_the_past_does_not(tmp_path, accept):
    values = SMALL | {"accept": accept, "draft_tokens": 4, "temperature": 3, "max_tokens": 40}
    with loaded(*write_pair(tmp_path, "eagle3", noise=3), isolated=False, **values) as generate:
        first = generate(counting(60))
        generate.engine.clear()
        generate(counting(60), draft="none")
        again = generate(counting(60))
    assert (again.tokens, again.total) == (first.tokens, first.total)


def with_target_alone(path, **values):
    reporter = SilentReporter()
    settings = Settings(target=str(path), threads=1, max_tokens=40, draft_tokens=4, **values)
    files = ModelFiles(settings, [settings], reporter)
    request = with_model_defaults(settings, files).request
    with open_engine(files) as engine:
        stats = Statistics.of(engine.generate(counting(20), request))
    assert stats.tokens == counting(60)[20:]
    return stats.total.accepted, reporter.notices


def test_the_target_s_own_head_is_used_unless_another_draft_is_named(tmp_path):
    path = qwen35().write(tmp_path / "m.gguf")
    assert with_target_alone(path) == (31, [])
    assert with_target_alone(path, draft="lookup") == (0, [])
    assert with_target_alone(qwen35(head=False).write(tmp_path / "bare.gguf")) == (0, [])


def test_a_broken_head_stops_a_run_only_if_it_was_asked_for(tmp_path):
    model = changed(qwen35(), {"blk.4.nextn.enorm": np.full(64, np.nan)})
    path = model.write(tmp_path / "m.gguf")
    accepted, (notice,) = with_target_alone(path)
    assert not accepted
    assert "without the target's own MTP head" in notice
    with pytest.raises(BadInput, match="not numbers"):
        with_target_alone(path, draft="mtp")


def changed(file, tensors=(), **keys):
    file.keys |= {key.replace("__", "."): value for key, value in keys.items()}
    file.tensors |= dict(tensors)
    return file


def other_architecture(file, name):
    file.architecture = name
    return file


def without_mask(file):
    file.mask = None
    return file


MISFITS = {
    "has no MTP layers": (qwen35(head=False), None),
    "cannot run the MTP layers of a glm4 ": (other_architecture(qwen35(), "glm4"), None),
    "a single layer": (changed(qwen35(), block_count=6, nextn_predict_layers=2), None),
    "for a qwen35 model": (llama(), qwen35(trunk=False)),
    "128 wide": (qwen35(head=False), changed(qwen35(trunk=False), embedding_length=128)),
    "for a gemma4 model": (llama(), gemma4_assistant()),
    "96 wide": (gemma4(), changed(gemma4_assistant(), embedding_length_out=96)),
    "another shape": (gemma4(), changed(gemma4_assistant(), attention__head_count_kv=2)),
    "last two layers": (
        changed(gemma4(), attention__sliding_window_pattern=[True, True, False, True]),
        gemma4_assistant(),
    ),
    "hidden states of a qwen2 model": (other_architecture(llama(), "qwen2"), eagle3()),
    "32 wide": (llama(), changed(eagle3(), target_hidden_size=32)),
    "layer 4, and the target's are 0 to 3": (llama(), eagle3(layers=(1, 2, 4))),
    "three of the target's": (llama(), eagle3(layers=(1, 2))),
    "which are not 48 wide": (llama(), changed(eagle3(), embedding_length=48)),
    "no output matrix": (llama(), changed(eagle3(), {"d2t": np.arange(8)})),
    "fewer embeddings": (llama(), changed(eagle3(), {"token_embd": np.ones((8, 64))})),
    "does not say which": (llama(), changed(dflash(), target_layers=1)),
    "layer 4, and": (qwen35(), dflash(layers=(1, 4))),
    "layer -1": (llama(), dflash(layers=(-1, 2))),
    "no mask token": (llama(), without_mask(dflash())),
    "no room for a guess": (llama(), changed(dflash(), block_size=1)),
    "it is DSpark": (llama(), changed(dflash(), {"markov_w1": np.ones(4)})),
    "it is DFlash2": (llama(), changed(dflash(), {"selector_hidden": np.ones(4)})),
    "it is LiliCorr": (llama(), changed(dflash(), lilicorr__hidden_size=8)),
}


@pytest.mark.parametrize("cause", MISFITS)
def test_a_head_that_does_not_fit_is_refused_before_anything_loads(tmp_path, cause):
    target, head = MISFITS[cause]
    settings = Settings(
        target=str(target.write(tmp_path / "target.gguf")),
        draft=str(head.write(tmp_path / "head.gguf")) if head else "mtp",
    )
    with pytest.raises(BadInput, match=cause):
        ModelFiles(settings, [settings], SilentReporter())


@pytest.mark.parametrize(
    ("written", "cause"),
    [({"tokenizer": "other"}, "token 260"), ({"extra_vocab": 8}, "264 tokens")],
)
def test_a_head_with_another_vocabulary_is_refused(tmp_path, written, cause):
    head = eagle3().write(tmp_path / "head.gguf", **written)
    with pytest.raises(BadInput, match=cause), loaded(llama().write(tmp_path / "m.gguf"), head):
        pass


def test_a_head_with_its_own_output_may_lack_the_target_s_padding_tokens(tmp_path):
    target = write_tiny_model(tmp_path / "m.gguf", extra_vocab=8, favour=270)
    borrowing = dflash(layers=(0, 1))
    head = borrowing.write(tmp_path / "borrowing.gguf")
    with pytest.raises(BadInput, match="272 tokens"), loaded(target, head):
        pass
    head = changed(borrowing, {"output": llama().tensors["output"]}).write(tmp_path / "head.gguf")
    with loaded(target, head, draft_tokens=3, lookup=False, **SMALL) as generate:
        stats = generate(counting(9))
    assert stats.tokens == [270] * 12
    assert stats.total.drafted


@pytest.mark.parametrize(("kind", "name"), [("mtp", "MTP"), ("dflash", "DFlash")])
def test_doctor_names_a_head_and_its_cost(tmp_path, kind, name):
    target, head = write_pair(tmp_path, kind)
    settings = Settings(target=str(target), draft=str(head), threads=1)
    pair = check_models(settings, SilentReporter())
    (found,) = pair["drafts"]
    assert (found["head"], found["inside_target"]) == (name, kind == "mtp")
    assert found["call_seconds"] > 0
    assert dict(pair_facts(pair))["Head"].startswith(f"{name}, in")
    assert pair["memory"]["weights_bytes"] == sum(f.stat().st_size for f in tmp_path.glob("*.gguf"))


def sliding(head):
    return changed(head, attention__sliding_window=24, attention__sliding_window_pattern=[True] * 2)


OTHER_SHAPES = {
    "M-RoPE": (qwen35(head=False), changed(dflash(), rope__dimension_sections=[16, 0, 0, 0])),
    "a sliding window": (llama(), sliding(dflash())),
    "causal masks": (llama(), changed(dflash(), attention__causal=True)),
    "a shared cache": (changed(gemma4(), attention__shared_kv_layers=2), gemma4_assistant()),
    "layers past a shared cache": (changed(gemma4(), attention__shared_kv_layers=2), eagle3()),
}


@pytest.mark.parametrize("shape", OTHER_SHAPES)
def test_heads_and_targets_of_other_published_shapes(tmp_path, shape):
    target, head = OTHER_SHAPES[shape]
    pair = target.write(tmp_path / "target.gguf"), head.write(tmp_path / "head.gguf")
    with loaded(*pair, threads=1, draft_tokens=5, lookup=False, max_tokens=31) as generate:
        stats = generate(counting(40))
    assert stats.tokens == counting(71)[40:]
    assert stats.total.accepted == stats.total.drafted == 25


def test_a_head_follows_a_target_that_rolls_back_by_replaying(tmp_path):
    target = write_tiny_model(tmp_path / "m.gguf", "hybrid")
    head = eagle3(noise=1, layers=(0, 1, 1)).write(tmp_path / "head.gguf")
    with loaded(target, head, draft_tokens=3, lookup=False, **SMALL) as generate:
        rounds = list(generate.engine.generate(counting(40), generate.settings.request))
        assert Statistics.of(rounds).tokens == generate(counting(40), draft="none").tokens
    assert all(each.guesses for each in rounds[1:-1])


@pytest.mark.parametrize("kind", ["mtp", "assistant"])
def test_a_gpu_s_padding_does_not_reach_the_head(tmp_path, monkeypatch, kind):
    SimulatedCuda(monkeypatch)
    values = {"threads": 1, "draft_tokens": 3, "lookup": False, "max_tokens": 41}
    with loaded(*write_pair(tmp_path, kind), **values) as generate:
        assert generate.engine.target.sizes.exact[0] > 4
        stats = generate(counting(40))
    assert stats.total.accepted == stats.total.drafted == 30


@pytest.mark.parametrize("kind", ["mtp", "dflash"])
def test_a_head_guesses_under_a_grammar(tmp_path, kind):
    values = {"threads": 1, "max_tokens": 30, "grammar": 'root ::= ([a-z] "-1-")+', "raw": True}
    with loaded(*write_pair(tmp_path, kind), draft_tokens=9, **values) as generate:
        stats = generate(counting(40))
        assert stats.tokens == generate(counting(40), draft="none").tokens
    assert stats.total.accepted > 15
