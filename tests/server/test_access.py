import anthropic
import openai
import pytest

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.server._access import Access, host_named, origin_named
from specdec_cli.server._listener import answering, listen
from specdec_cli.server._log import Log
from specdec_cli.server._routes import _APIS, Routes
from tests.server.clients import Client, said

HI = {"messages": said("Hi"), "max_tokens": 1}
PAGE, OTHER_PAGE = "http://notes.example", "http://other.example"
KEY = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def default(serving, tiny):
    with serving(tiny) as client:
        yield client


@pytest.fixture(scope="module")
def keyed(serving, tiny):
    hosts, origins = {host_named("LLM.example:443")}, {origin_named(f"{PAGE}/")}
    with serving(tiny, Access(frozenset(hosts), frozenset(origins), "sesame")) as client:
        yield client


def preflight(server, origin):
    asked = {
        "Access_Control_Request_Method": "POST",
        "Access_Control_Request_Headers": "authorization",
    }
    return server.ask(method="OPTIONS", Origin=origin, **asked)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST.:80", "127.0.0.1:8080", "[::1]:8080"])
def test_loopback_is_answered_under_each_of_its_names(default, host):
    assert default.get("/v1/models", Host=host).status == 200


@pytest.mark.parametrize(
    "host", ["llm.example", "127.0.0.1.example", "localhost:80@llm.example", "192.0.2.1", ""]
)
def test_a_foreign_host_is_refused(default, host):
    for answer in (default.ask(HI, Host=host), default.get("/health", Host=host)):
        assert (answer.status, answer.error["code"]) == (403, "foreign_host")


def test_a_host_that_was_allowed_is_answered(keyed):
    assert keyed.ask(HI, Host="llm.example", **KEY).status == 200
    assert keyed.ask(HI, Host="other.example", **KEY).status == 403


def test_no_web_page_is_answered_unless_asked_for(default, keyed):
    for answer in (
        default.ask(HI, Origin=PAGE, Content_Type="text/plain"),
        default.ask(HI, Origin="null"),
        preflight(default, PAGE),
        preflight(keyed, OTHER_PAGE),
    ):
        assert (answer.status, answer.error["code"]) == (403, "foreign_origin")
        assert "access-control-allow-origin" not in answer.headers


def test_a_page_that_was_asked_for_can_read_answers_and_errors(keyed):
    answers = [
        preflight(keyed, PAGE),
        keyed.ask({**HI, "stream": True}, Origin=PAGE, **KEY),
        keyed.ask(HI, Origin=PAGE),
        keyed.ask({}, Origin=PAGE, **KEY),
    ]
    assert [each.status for each in answers] == [200, 200, 401, 400]
    assert {each.headers["access-control-allow-origin"] for each in answers} == {PAGE}


def test_only_the_key_opens_anything_but_health(keyed):
    with Client(keyed.port, "sesame") as right, Client(keyed.port, "sesam") as wrong:
        assert right.chat("Hi", max_tokens=1).usage.completion_tokens == 1
        with pytest.raises(openai.AuthenticationError):
            wrong.chat("Hi", max_tokens=1)
    assert keyed.ask(HI, X_Api_Key="sesame").status == 200
    assert keyed.ask(HI, Authorization="Bearer sésame").status == 401
    paths = ("/health", "/v1/models", "/models", "/props", "/v1/models/health")
    assert [keyed.get(path).status for path in paths] == [200, 401, 401, 401, 401]


def test_anthropics_client_sends_the_key_in_its_own_way(keyed):
    with Client(keyed.port, "sesame") as right, Client(keyed.port, "sesam") as wrong:
        assert right.anthropic.messages.create(model="any", **HI).usage.output_tokens == 1
        with pytest.raises(anthropic.AuthenticationError) as refused:
            wrong.anthropic.messages.create(model="any", **HI)
    assert refused.value.body["error"]["type"] == "authentication_error"
    assert keyed.ask(HI, X_Api_Key="sesame", Authorization="Bearer other").status == 200


@pytest.mark.parametrize("path", [f"/v1{path}" for path in _APIS])
def test_the_rules_hold_on_every_route(keyed, path):
    answers = [
        keyed.ask(HI, path),
        keyed.ask(HI, path, Host="other.example", **KEY),
        keyed.ask(HI, path, Origin=OTHER_PAGE, **KEY),
        keyed.ask(b"[" * 100, path, **KEY),
        keyed.ask(HI, path, Content_Encoding="gzip", **KEY),
    ]
    assert [each.status for each in answers] == [401, 403, 403, 400, 415]
    assert {each.json.get("type") for each in answers} == {"error" if "messages" in path else None}


def test_until_the_model_has_loaded_clients_are_told_to_come_back():
    routes = Routes(Access(hosts=None, origins=frozenset("*")), Log(quiet=True))
    with (
        listen("127.0.0.1", 0) as listener,
        answering(routes.app, listener),
        Client(listener.getsockname()[1]) as client,
    ):
        answers = [client.get("/health"), client.ask(HI, Host="llm.example", Origin=PAGE)]
    for answer in answers:
        assert (answer.status, answer.error["code"]) == (503, "loading")
        assert answer.headers["retry-after"] == "1"


def test_a_port_that_is_taken_is_named(default):
    with pytest.raises(EnvironmentFailure, match=f"port {default.port}: .*--port"):
        listen("127.0.0.1", default.port)


@pytest.mark.parametrize(
    ("flag", "attempt"),
    [
        ("--port", lambda: listen("127.0.0.1", 70000)),
        ("--api-key", lambda: Access(api_key="")),
        ("--cors", lambda: origin_named("notes.example")),
        ("--allow-host", lambda: host_named("http://llm.example")),
    ],
)
def test_a_bad_flag_is_named(flag, attempt):
    with pytest.raises(BadInput, match=flag):
        attempt()
