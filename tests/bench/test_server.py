import socket

import pytest

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.evaluation.bench._server import Server
from tests.bench.fakes import FakeTestbed, arm, prepared, report_of, stand_in_server


@pytest.fixture
def silent_url():
    """A port of our own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_a_server_is_an_arm_that_fails_no_gate_and_that_our_arms_are_compared_with():
    with stand_in_server(timings={"draft_n": 4, "draft_n_accepted": 3}) as (url, _):
        report = report_of(FakeTestbed(), servers=[Server("peer", url)], min_speedup=1.2)
    plain, small, peer = report.arms
    assert (peer.tokens_per_second, peer.speedup) == pytest.approx((5, 0.5))
    assert (peer.acceptance_rate, peer.first_token_seconds, peer.identical) == (0.75, 2, False)
    assert plain.versus["peer"].speedup == pytest.approx(2)
    assert small.versus["peer"].categories["edit"].speedup_low == pytest.approx(3)
    assert report.environment["servers"]["peer"]["model"] == "big.gguf"
    assert report.failures == report.warnings == []


def test_a_request_has_our_tokens_our_sampling_and_no_cache():
    with stand_in_server() as (url, requests):
        Server("peer", url).complete([7, 8], arm(temperature=0.7, seed=2**32 - 1, stop=["x"]))
        Server("peer", url).complete([7, 8], arm())
    sampled, greedy = requests
    expected = {"prompt": [7, 8], "cache_prompt": False, "n_predict": 7, "stop": ["x"], "seed": 0}
    unfiltered = {"temperature": 0.7, "top_k": 0, "top_p": 1, "min_p": 0, "repeat_penalty": 1}
    assert sampled.items() >= (expected | unfiltered).items()
    assert sampled["samplers"] == ["penalties", "temperature", "top_k", "top_p", "min_p"]
    assert (greedy["samplers"], greedy["top_k"]) == (["penalties", "top_k"], 1)


def test_a_server_that_drafts_nothing_is_pointed_out_unless_it_is_called_plain():
    with stand_in_server() as (url, _):
        report = report_of(FakeTestbed(), servers=[Server("plain", url), Server("tuned", url)])
    assert [result.name for result in report.arms[2:]] == ["plain (server)", "tuned"]
    [warning] = report.warnings
    assert "tuned drafted nothing" in warning


def test_loopback_bypasses_the_proxy(monkeypatch, silent_url):
    monkeypatch.setenv("http_proxy", silent_url)
    monkeypatch.setenv("no_proxy", "")
    with stand_in_server(context=512) as (url, _):
        assert Server("peer", url).facts().context == 512


def test_a_server_that_is_down_stops_everything_before_loading(silent_url):
    testbed = FakeTestbed()
    with pytest.raises(EnvironmentFailure, match=r"peer at .* does not answer"):
        prepared(testbed, servers=[Server("peer", silent_url)])
    assert testbed.loaded is None


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ({"/props": (503, {"error": {"message": "Loading model"}})}, "503 Loading model"),
        ({"/props": (401, {})}, "without an API key"),
        ({"/props": (404, "<html>")}, "404 Not Found"),
        ({"/props": (200, {"hello": 1})}, "as llama-server does"),
        ({"/completion": (200, {"content": "x", "tokens": []})}, "/completion as llama-server"),
    ],
)
def test_a_wrong_answer_is_explained(replies, message):
    with stand_in_server(replies=replies) as (url, _), pytest.raises(EnvironmentFailure) as failure:
        report_of(FakeTestbed(), servers=[Server("peer", url)])
    assert message in str(failure.value)


def test_a_context_that_is_too_small_and_a_repeated_name_are_refused():
    with stand_in_server(context=10) as (url, _):
        with pytest.raises(BadInput, match=r"context of 10 tokens.* needs 11"):
            prepared(FakeTestbed(), servers=[Server("peer", url)])
        with pytest.raises(BadInput, match="names peer twice"):
            prepared(FakeTestbed(), servers=[Server("peer", url)] * 2)


def test_an_openai_style_address_is_trimmed():
    assert Server.parse("a = http://localhost:8080/v1/") == Server("a", "http://localhost:8080")


@pytest.mark.parametrize(
    "text", ["http://localhost", "=http://localhost", "a=localhost:80", "a=http://localhost:port"]
)
def test_a_malformed_server_is_refused(text):
    with pytest.raises(BadInput, match="expected NAME=URL"):
        Server.parse(text)


def router(*models):
    """llama-server with no -m: it has no context of its own, and each request names a model."""
    listed = [{"id": name, "status": {"value": status}} for name, status in models]
    properties = {"role": "router", "default_generation_settings": {"n_ctx": 0}}
    return stand_in_server(
        replies={"/props": (200, properties), "/models": (200, {"data": listed})}
    )


@pytest.mark.parametrize(
    ("models", "query"),
    [
        ([("own/big:Q8_0", "unloaded")], ""),
        ([("small", "unloaded"), ("own/big:Q8_0", "loaded")], ""),
        ([("small", "loaded"), ("own/big:Q8_0", "unloaded")], "/?model=own/big%3AQ8_0"),
    ],
)
def test_a_router_is_raced_on_its_only_its_loaded_or_its_named_model(models, query):
    with router(*models) as (url, requests):
        report = report_of(FakeTestbed(), servers=[Server.parse(f"plain={url}{query}")])
    assert {request["model"] for request in requests} == {"own/big:Q8_0"}
    assert report.environment["servers"]["plain (server)"]["context"] == 4096


def test_a_router_with_a_choice_of_models_names_them():
    cause = r"(?s)router mode.*: a, b\..*\?model=ID"
    with router(("a", ""), ("b", "")) as (url, _), pytest.raises(BadInput, match=cause):
        Server("peer", url).facts()


def test_specdec_serve_is_asked_in_its_own_words_and_may_draft_nothing():
    schema = {"type": "object"}
    with stand_in_server(build="specdec 0.2.0") as (url, requests):
        report = report_of(FakeTestbed(), [arm(json_schema=schema)], servers=[Server("peer", url)])
    expected = {"max_tokens": 7, "cache_prompt": False, "json_schema": schema, "temperature": 0}
    assert requests[-1].items() >= expected.items()
    assert not {"samplers", "grammar"} & set(requests[-1])
    assert (report.arms[-1].tokens_per_second, report.warnings) == (pytest.approx(5), [])


def test_a_server_with_another_model_gets_a_warning():
    other = {"name": "huge", "quant": "F16", "fingerprint": "f"}
    with stand_in_server() as (url, _):
        [warning] = report_of(FakeTestbed(target=other), servers=[Server("plain", url)]).warnings
    assert "runs big.gguf, and the target is huge" in warning
