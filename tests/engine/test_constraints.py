"""Masks on real llama.cpp: suppressed tokens, schemas and demanded calls."""

import json

import jsonschema
import pytest
from pydantic import BaseModel, Field

from specdec_cli.engine._generation import Generation
from tests.support.engines import loaded
from tests.support.tiny_models import write_tiny_model

FAVOURITE = ord("x")
LETTER = "Ada Byron, 36, lives in London and likes maths and horses. Describe her in JSON."


class Person(BaseModel):
    full_name: str = Field(max_length=20)
    age_in_years: int = Field(ge=0, le=120)
    hobbies: list[str] = Field(max_length=2)


@pytest.mark.parametrize("temperature", [0, 1])
def test_suppressed_tokens_are_masked_for_target_and_draft(tmp_path, temperature):
    listed = {"tokenizer.ggml.suppress_tokens": [FAVOURITE, 10**6]}
    target = write_tiny_model(tmp_path / "target.gguf", favour=FAVOURITE, metadata=listed)
    draft = write_tiny_model(tmp_path / "draft.gguf", favour=FAVOURITE)
    values = {"threads": 1, "max_tokens": 20, "lookup": False, "temperature": temperature}
    with loaded(target, draft, **values) as generate:
        plain, guessed = generate("Hi", draft="none"), generate("Hi", draft_tokens=4)
    assert FAVOURITE not in plain.tokens and guessed.tokens == plain.tokens
    assert guessed.total.accepted == guessed.total.drafted > 0


def test_a_rejection_is_explained_only_on_request_and_through_the_mask(tmp_path):
    target = write_tiny_model(tmp_path / "target.gguf")
    draft = write_tiny_model(tmp_path / "draft.gguf", seed=1)
    with loaded(target, draft, threads=1, draft_tokens=2, grammar="root ::= [ab]{30}") as generate:
        for explain in (False, True):
            request = generate.settings.request.changed(explain=explain)
            rounds = generate.engine.generate([1, 2, 3], request)
            wrong = next(each.rejection for each in rounds if each.rejection)
            if explain:
                assert wrong.guess_probability + wrong.token_probability == pytest.approx(1)
            else:
                assert wrong.guess_probability is wrong.token_probability is None


@pytest.fixture(scope="module")
def real(smollm2, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPECDEC_HOME", str(tmp_path_factory.mktemp("home")))
        with loaded(smollm2(), smollm2(), max_tokens=120, isolated=False) as generate:
            yield generate


@pytest.mark.weights
@pytest.mark.parametrize("temperature", [0, 0.8])
def test_real_weights_give_valid_json_and_the_tokens_of_plain_decoding(real, temperature):
    values = {"json_schema": Person.model_json_schema(), "temperature": temperature}
    plain = real(LETTER, draft="none", **values)
    jsonschema.validate(json.loads(plain.text), values["json_schema"])
    for arm in ({"draft": "lookup"}, {"draft_tokens": 5}):
        guessed = real(LETTER, **arm, **values)
        assert guessed.tokens == plain.tokens
        assert guessed.by_source["grammar"].accepted > 5


@pytest.mark.weights
def test_a_model_that_knows_no_tools_still_makes_the_demanded_call(real):
    function = {"name": "save", "parameters": Person.model_json_schema()}
    tools = [{"type": "function", "function": each} for each in ({"name": "wait"}, function)]
    choice = {"type": "function", "function": {"name": "save"}}
    request = real.settings.request.changed(draft="lookup", tools=tools, tool_choice=choice)
    prompt = real.files.encode([{"role": "user", "content": LETTER}], request)
    generation = Generation(real.engine, prompt, request)
    list(generation.steps())
    (call,) = generation.answer.tool_calls
    assert (call["function"]["name"], generation.answer.content) == ("save", "")
    Person.model_validate_json(call["function"]["arguments"])
