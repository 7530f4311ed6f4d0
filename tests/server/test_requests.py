"""What a body may hold, and what becomes of it."""

import json
import select

import openai
import pytest

from specdec_cli.server import _bodies, _listener
from tests.server.clients import CHAT, PATIENCE, answer_on, said, until
from tests.support.tiny_models import VOCAB_SIZE, write_tiny_model

HI = {"messages": said("Hi"), "max_tokens": 2}
COMPLETIONS = "/v1/completions"
PICTURE = {"type": "image_url", "image_url": {"url": "file:///picture.png"}}


@pytest.fixture(scope="module")
def server(serving, tiny):
    with serving(write_tiny_model(tiny.with_name("short.gguf")), ctx=512) as client:
        yield client


def post(fields=b"", length=10):
    head = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n"
    return head % (CHAT.encode(), length) + fields + b"\r\n"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("n", 17),
        ("top_logprobs", 21),
        ("logit_bias", {str(VOCAB_SIZE): 100}),
        ("presence_penalty", 2.5),
        ("mirostat", 2),
        ("functions", [{"name": "f"}]),
        ("chat_template", "{{ 1 }}"),
        ("prompt", "Hi"),
        ("target", "other.gguf"),
        ("draft", "other.gguf"),
        ("accept", "threshold"),
        ("ctx", 4096),
        ("cache", True),
        ("temperature", -1),
        ("temperature", "hot"),
        ("max_tokens", 0),
        ("max_completion_tokens", True),
        ("seed", 2**64),
        ("stream", "yes"),
        ("stream_options", [1]),
        ("stop", [7]),
        ("stop", [str(each) for each in range(65)]),
        ("stop", ["x" * 1025]),
        ("prediction", {"type": "content", "content": ["x" * 2**20, "y"]}),
        ("tools", [{"type": "web_search"}]),
        ("tool_choice", "required"),
        ("response_format", {"type": "yaml"}),
        ("response_format", {"type": "json_schema", "json_schema": {"schema": {"$ref": "a.json"}}}),
        ("grammar", "grammar.gbnf"),
        ("json_schema", "schema.json"),
        ("messages", None),
        ("messages", []),
        ("messages", [{"role": "narrator", "content": "Hi"}]),
        ("messages", [{"role": "user", "content": [PICTURE]}]),
        ("messages", [{"role": "user", "content": "Hi", "images": ["aGk="]}]),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(server, key, value):
    answer = server.ask({**HI, "stream": True, key: value})
    assert (answer.status, answer.error["param"]) == (400, key)
    assert key in answer.error["message"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("prompt", each) for each in (None, "", [], 7, ["a", "b"], [1, "a"], [True], [[]])),
        *(("prompt", [token]) for token in (-1, VOCAB_SIZE)),
        ("echo", True),
        ("suffix", "end"),
        ("best_of", 2),
        ("messages", said("Hi")),
    ],
)
def test_a_bad_completion_is_refused_by_name(server, key, value):
    answer = server.ask({"prompt": "Hi", key: value}, COMPLETIONS)
    assert (answer.status, answer.error["param"]) == (400, key)


def test_a_prompt_is_text_or_tokens_alone_or_in_a_list(server):
    create = server.openai.completions.create
    answers = [
        create(model="any", prompt=prompt, max_tokens=8)
        for prompt in ("ab", ["ab"], [97, 98], [[97, 98]])
    ]
    assert len({answer.choices[0].text for answer in answers}) == 1
    assert {answer.usage.prompt_tokens for answer in answers} == {2}


def test_fields_that_ask_for_nothing_change_nothing(server):
    idle = {"n": 1, "logprobs": False, "frequency_penalty": 0, "logit_bias": {}, "stop": None}
    idle |= {"user": "u", "tools": [], "stream": None, "model": "../other.gguf", "colour": "red"}
    plain, answer = server.ask(HI).json, server.ask(HI | idle).json
    assert answer["choices"] == plain["choices"]
    assert answer["model"] == plain["model"] == server.openai.models.list().data[0].id
    assert answer["ignored_fields"] == ["colour"]


@pytest.mark.parametrize("letters", [600, 8_000_000])
def test_a_prompt_beyond_the_context_has_the_code_that_clients_look_for(server, letters):
    with pytest.raises(openai.BadRequestError) as refused:
        server.chat("x " * (letters // 2))
    assert refused.value.code == "context_length_exceeded"
    assert "exceeds the available context size" in refused.value.message
    assert "the context holds 512" in refused.value.message


def test_an_answer_that_fills_the_context_is_cut_off(server):
    answer = server.chat("x" * 480, max_tokens=10**6)
    assert (answer.choices[0].finish_reason, answer.usage.total_tokens) == ("length", 512)


def test_json_that_a_stop_text_cuts_short_is_not_passed_off_as_whole(server):
    schema = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"const": [1, 2]}}}
    [whole] = server.chat("Hi", response_format=schema).choices
    [cut] = server.chat("Hi", response_format=schema, stop=",").choices
    assert (json.loads(whole.message.content), whole.finish_reason) == ([1, 2], "stop")
    assert (cut.message.content, cut.finish_reason) == ("[1", "length")


def test_a_request_beats_the_flags_which_beat_the_models_advice(serving, server, tmp_path):
    advice = {"general.sampling.top_k": 3}
    model = write_tiny_model(tmp_path / "advised.gguf", metadata=advice)
    system = [{"role": "system", "content": "Be brief."}, *said("Hi")]
    own = [{"role": "system", "content": "Rhyme."}, *said("Hi")]
    with serving(model, sampling="model", system="Be brief.", max_tokens=12, seed=4) as flagged:
        by_default, asked = flagged.chat("Hi"), flagged.chat(own, temperature=0, max_tokens=9)
        raw = flagged.ask({"prompt": "ab"}, COMPLETIONS)
    spelled_out = server.chat(system, {"top_k": 3}, temperature=1, max_tokens=12, seed=4)
    assert by_default.tokens == spelled_out.tokens != server.chat(system, max_tokens=12).tokens
    assert asked.tokens == server.chat(own, max_tokens=9).tokens
    assert raw.json["usage"]["prompt_tokens"] == 2


def test_a_drawn_seed_is_reported_and_repeats_the_answer(server):
    first = server.chat("Hi", temperature=2, max_tokens=16)
    assert server.chat("Hi", temperature=2, max_tokens=16, seed=first.seed).tokens == first.tokens


BAD_BODIES = {
    "not valid JSON": [b"", b"{", b"\xff{}", b'{"a": ' + b"9" * 5000 + b"}", b'"' + b'\\"' * 10**6],
    "JSON object": [b"[]", b"null"],
    "twice": [b'{"n": 1, "n": 2}'],
    "not finite": [b'{"temperature": NaN}', b'{"a": [1e999]}'],
    "half of a character": [b'{"stop": "\\ud800"}', b'{"\\udc00": 1}'],
    "64 levels": [b"[" * 10**5, b'{"a":' * 65 + b"1" + b"}" * 65],
    "500,000 values": [b"[" + b"{}," * 10**6 + b"{}]", b'""' * 2 * 10**6],
}


@pytest.mark.parametrize("cause", BAD_BODIES)
def test_a_body_that_is_not_sound_json_is_refused_with_the_cause(server, cause):
    for body in BAD_BODIES[cause]:
        answer = server.ask(body)
        assert answer.status == 400 and cause in answer.error["message"]


def test_brackets_in_text_are_no_nesting_and_a_byte_order_mark_is_fine(server):
    body = json.dumps({**HI, "messages": said('\\"' + "[" * 100)}).encode("utf-8-sig")
    assert server.ask(body).status == 200


def test_a_large_body_is_refused_however_it_comes(server):
    large = b" " * (_bodies.MAX_BYTES + 1)
    with server.connect(post(length=10**12)) as announced:
        answers = [answer_on(announced)]
    answers += [server.ask(large, Connection="close"), server.ask(iter([large]))]
    assert [(each.status, each.error["code"]) for each in answers] == [(413, "large_body")] * 3


def test_too_many_bytes_at_once_are_turned_away_for_now(server, monkeypatch):
    monkeypatch.setattr(_bodies, "MAX_ARRIVING_BYTES", 1000)
    begun = post(length=2000) + b" " * 990
    with server.connect(begun) as one, server.connect(begun) as other:
        [later], _, _ = select.select([one, other], [], [], PATIENCE)
        answer = answer_on(later)
    assert (answer.status, answer.headers["retry-after"]) == (429, "1")
    until(lambda: server.ask(HI).status != 429)


def test_a_slow_body_holds_no_place_and_is_given_up(server, monkeypatch):
    monkeypatch.setattr(_bodies, "MAX_SECONDS", 0.2)
    with server.connect(post() + b"{") as slow:
        assert server.requests() == 0
        assert answer_on(slow).error["code"] == "slow_body"


@pytest.mark.parametrize("sent", [b"", b"POST /v1/chat/completions HTTP/1.1\r\nHost: loc"])
def test_a_connection_that_asks_nothing_is_dropped(server, monkeypatch, sent):
    monkeypatch.setattr(_listener, "IDLE_SECONDS", 0.2)
    with server.connect(sent) as silent:
        assert silent.recv(1) == b""


def test_every_other_error_has_the_same_shape(server):
    with server.connect(b"Hello\r\n\r\n") as not_http:
        answers = [answer_on(not_http), server.get("/v1/files"), server.get("/v1/models/other")]
    answers += [server.get(CHAT), server.ask(HI, Content_Encoding="gzip")]
    assert [each.status for each in answers if each.error["message"]] == [400, 404, 404, 405, 415]


def test_the_log_names_a_refused_path_with_its_odd_characters_escaped(server):
    server.get("/v1/embed%1b[2J%0A%E2%80%AEdings")
    until(lambda: any("GET /v1/embed%1B%5B2J%0A%E2%80%AEdings 404" in line for line in server.log))


def test_the_log_holds_nothing_else_that_a_client_wrote(server):
    secret, before = "swordfish", len(server.log)
    server.chat([{"role": "system", "content": secret}, *said(secret)], {secret: 1}, max_tokens=2)
    server.ask({"messages": [{"role": secret, "content": secret}]})
    server.ask({**HI, "temperature": secret}, f"{CHAT}?q={secret}")
    server.ask(HI, CHAT, secret, Host=secret)
    until(lambda: len(server.log) >= before + 4)
    assert secret not in str(server.log)
    assert any(f"POST {CHAT} 200" in line and "2 written" in line for line in server.log[before:])
