"""Drafts with another tokenizer, on real llama.cpp. The tiny pairs share all but four tokens."""

import pytest

from specdec_cli.drafting.foreign._spellings import Spellings
from specdec_cli.engine._generation import Generation
from specdec_cli.engine.assembly._foreign import Translator
from tests.support.engines import loaded
from tests.support.tiny_models import BOS, CHATML, write_tiny_model

QUESTION = [{"role": "user", "content": "Is the tide in?"}]
OWN_TEMPLATE = "{% for each in messages %}{{ each.role }}: {{ each.content }}|{% endfor %}you:"
SCHEMA = {"type": "array", "items": {"enum": ["ebb", "flood"]}, "minItems": 4}


def pair(folder, architecture="llama", template=CHATML, **draft):
    target = write_tiny_model(folder / "target.gguf", architecture, chat_template=template)
    other = write_tiny_model(folder / "draft.gguf", architecture, tokenizer="other", **draft)
    return loaded(target, other, threads=1, max_tokens=60, isolated=False, lookup=False)


@pytest.mark.parametrize("architecture", ["llama", "hybrid"])
def test_it_changes_no_token_and_most_guesses_are_accepted(tmp_path, architecture):
    sampled = {"temperature": 0.9, "top_k": 40, "repeat_penalty": 1.2}
    cases = [{}, sampled, sampled | {"accept": "rejection"}, {"raw": True}, {"json_schema": SCHEMA}]
    with pair(tmp_path, architecture) as generate:
        for case in cases:
            plain = generate("Is 5 odd?", draft="none", **case).tokens
            assert generate("Is 5 odd?", **case).tokens == plain
            drafted = generate("Is 5 odd?", draft_tokens=1, **case)
            assert drafted.tokens == plain
            assert drafted.total.accepted > 0.5 * drafted.total.drafted, case


def test_it_goes_on_guessing_past_its_trained_context(tmp_path):
    with pair(tmp_path, trained_context=128) as generate:
        stats = generate("x" * 300, draft_tokens=2, max_tokens=150, temperature=1)
        plain = generate("x" * 300, draft="none", max_tokens=150, temperature=1)
    assert stats.tokens == plain.tokens
    assert stats.total.drafted > 1.9 * stats.rounds - 4


def draft_reads(generate, messages=QUESTION, **changes):
    files, request = generate.files, generate.settings.request.changed(**changes)
    translator = Translator(files, Spellings(files.tokenizer), files.drafts[request.draft])
    tokens = translator.prompt(files.encode(messages, request))
    return tokens, translator.draft.join(tokens).decode()


def test_it_reads_the_conversation_in_its_own_template(tmp_path):
    with pair(tmp_path, chat_template=OWN_TEMPLATE) as generate:
        _, text = draft_reads(generate, system="Be brief.")
        assert text == "system: Be brief.|user: Is the tide in?|you:"
        tool = {"type": "function", "function": {"name": "tide_table"}}
        assert "tide_table" in draft_reads(generate, tools=[tool])[1]
        begun = [*QUESTION, {"role": "assistant", "content": "Not"}]
        assert draft_reads(generate, begun)[1].endswith("|you:Not")

        request, engine = generate.settings.request.changed(draft_tokens=1), generate.engine
        list(Generation(engine, generate.files.encode(QUESTION, request), request).steps())
        own = draft_reads(generate)[0]
        assert engine.drafts[request.draft].reusable(own) == len(own) - 1


@pytest.mark.parametrize("template", [None, "{% broken"])
def test_without_a_template_that_works_it_reads_the_targets_text(tmp_path, template):
    with pair(tmp_path, chat_template=template, add_bos=True) as generate:
        tokens, text = draft_reads(generate)
        assert tokens[0] == BOS
        assert text.endswith("user\nIs the tide in?<|im_end|>\n<|im_start|>assistant\n")
        assert draft_reads(generate, raw=True)[1] == "<|bos|>Is the tide in?"


def test_it_is_asked_to_think_aloud_only_where_the_target_thinks(tmp_path):
    thinking = CHATML + "{% if enable_thinking is not false %}<think>{% endif %}"
    with pair(tmp_path, template=thinking, chat_template=OWN_TEMPLATE) as generate:
        assert "Is the tide in?\n\nThink aloud" in draft_reads(generate)[1]
        assert draft_reads(generate, reasoning="off")[1] == "user: Is the tide in?|you:"
