"""`specdec serve` as a process, on real weights, asked by the real `openai` client."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from typing import Literal

import openai
import psutil
import pydantic
import pytest

from specdec_cli._errors import EnvironmentFailure
from specdec_cli.commands._app import app
from specdec_cli.config._settings import Settings
from specdec_cli.evaluation.bench._server import Server
from specdec_cli.server import _access, _serving
from tests.server.clients import PATIENCE, Answer, Client, joined, said, until

SPECDEC = [sys.executable, "-m", "specdec_cli"]
SKY = "Why is the sky blue?"


def environment(home):
    ours = {name: value for name, value in os.environ.items() if not name.startswith("SPECDEC_")}
    return ours | {"SPECDEC_HOME": str(home)}


@contextmanager
def process_of(model, home, log):
    command = [*SPECDEC, "serve", "-m", model, "-t", "1", "--port", "0"]
    with (
        log.open("wb") as stderr,
        subprocess.Popen(command, stderr=stderr, env=environment(home)) as process,
    ):
        try:
            until(lambda: process.poll() is not None or "/v1\n" in log.read_text())
            ready = re.search(r"Serving .* at http://127\.0\.0\.1:(\d+)/v1", log.read_text())
            assert ready, log.read_text()
            with Client(int(ready[1])) as client:
                yield process, client
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(smollm2, home):
    with process_of(smollm2(), home, home / "log") as (_, client):
        yield client


@pytest.mark.weights
class TestOnRealWeights:
    def test_it_lists_its_model(self, server):
        assert server.get("/health").status == 200
        [model] = server.openai.models.list()
        assert "135M" in model.id and server.openai.models.retrieve(model.id) == model

    def test_whole_or_streamed_the_tokens_are_those_of_generate(self, server, smollm2, home):
        flags = ["-m", smollm2(), "-t", "1", "-n", "16", "--temp", "0.9", "--top-p", "0.8"]
        command = [*SPECDEC, "generate", SKY, *flags, "--seed", "7", "--draft", "none", "--json"]
        expected = json.loads(subprocess.check_output(command, env=environment(home)))
        fields = {"temperature": 0.9, "top_p": 0.8, "seed": 7}

        server.chat("Why is the sea blue?", max_tokens=2)
        whole = server.chat(SKY, max_tokens=16, **fields)
        parts = said([{"type": "text", "text": SKY}])
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        *chunks, last, usage = server.chat(parts, max_completion_tokens=16, **streaming, **fields)

        assert whole.tokens == last.tokens == expected["tokens"]
        assert whole.choices[0].message.content == joined(chunks) == expected["content"]
        assert whole.choices[0].finish_reason == last.choices[0].finish_reason == "length"
        assert chunks[0].choices[0].delta.role == "assistant" and len(chunks) > 2
        assert usage.choices == [] and usage.usage.total_tokens == expected["prompt_tokens"] + 16
        # The client checks nothing by itself.
        for reply in (whole, *chunks, last, usage):
            type(reply).model_validate(reply.to_dict())

    def test_a_follow_up_reads_only_what_is_new(self, server):
        history = said("Name the planets of the solar system, in order from the sun. " * 40)
        first = server.chat(history, max_tokens=4)
        second = server.chat([*history, first.choices[0].message, *said("Why?")], max_tokens=1)
        assert first.usage.prompt_tokens > 512 <= second.usage.prompt_tokens_details.cached_tokens

    def test_a_prediction_is_accepted_and_changes_nothing(self, server):
        plain = server.chat(SKY, max_tokens=16)
        prediction = {"type": "content", "content": plain.choices[0].message.content}
        helped = server.chat(SKY, max_tokens=16, prediction=prediction)
        before, after = (each.usage.completion_tokens_details for each in (plain, helped))
        assert helped.tokens == plain.tokens
        assert after.accepted_prediction_tokens > before.accepted_prediction_tokens
        guesses = after.accepted_prediction_tokens + after.rejected_prediction_tokens
        assert guesses == helped.timings["draft_n"]

    def test_a_completion_continues_its_prompt_up_to_a_stop_text(self, server):
        fields = {"model": "any", "prompt": "1, 2, 3, 4,", "stop": ", 7", "max_tokens": 20}
        whole = server.openai.completions.create(**fields)
        chunks = list(server.openai.completions.create(**fields, stream=True))
        assert whole.choices[0].text == "".join(each.choices[0].text for each in chunks) == " 5, 6"
        assert whole.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "stop"
        type(whole).model_validate(whole.to_dict())

    def test_the_client_parses_an_answer_into_its_model(self, server):
        class Sky(pydantic.BaseModel):
            colour: Literal["blue", "green"]
            cloudy: bool

        parse = server.openai.chat.completions.parse
        fields = {"model": "any", "messages": said(SKY), "response_format": Sky}
        assert isinstance(parse(**fields).choices[0].message.parsed, Sky)
        with pytest.raises(openai.LengthFinishReasonError):
            parse(**fields, max_tokens=3)

    def test_bench_can_race_it(self, server):
        arm, settings = Server.parse(f"own={server.url}/v1"), Settings(target="any", max_tokens=6)
        body = {"prompt": [504, 6376, 314], "max_tokens": 6, "return_tokens": True}
        expected = server.ask(body, "/v1/completions").json
        assert arm.facts().context == 8192
        stats = arm.complete(body["prompt"], settings)
        assert (stats.tokens, stats.text) == (expected["tokens"], expected["choices"][0]["text"])
        assert stats.decode_seconds > 0
        afresh = server.ask(body | {"cache_prompt": False}, "/v1/completions").json
        assert afresh["usage"]["prompt_tokens_details"]["cached_tokens"] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize(
    ("ending", "code", "reading"),
    [(signal.SIGTERM, 0, False), (signal.SIGTERM, 0, True), (signal.SIGINT, 130, True)],
)
def test_a_signal_ends_it_and_every_client_is_told(tiny, home, tmp_path, ending, code, reading):
    with process_of(tiny, home, tmp_path / "log") as (process, server):
        running = server.chat("Go on. " * (30_000 if reading else 1), stream=True, max_tokens=10**6)
        usage = psutil.Process(process.pid).cpu_times
        began = usage().user
        until(lambda: usage().user > began + 0.2)  # It is well into its work.
        with closing(server.send({"messages": said("Hi")})) as waiting, server.connect():
            until(lambda: server.requests() == 2)
            process.send_signal(ending)
            with pytest.raises(openai.APIError, match="shutting down"):
                list(running)
            assert Answer.of(waiting.getresponse()).status == 503
            assert process.wait(PATIENCE) == code
    assert not re.search("Traceback|error|warning", (tmp_path / "log").read_text())


def test_without_the_extra_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(EnvironmentFailure, match=r"pip install '\.\[serve\]'"):
        app(["serve"], standalone_mode=False)


@pytest.mark.parametrize(("flags", "warns"), [([], True), (["--api-key", "sesame"], False)])
def test_another_address_without_a_key_gets_a_warning(tiny, monkeypatch, capsys, flags, warns):
    def refuse(settings, listener, access, *_):
        raise LookupError(access.hosts)

    monkeypatch.setattr(_access, "is_loopback", lambda host: False)  # Tests stay on loopback.
    monkeypatch.setattr(_serving, "open_server", refuse)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(LookupError, match="None"):
        app(["serve", "-m", str(tiny), "--port", "0", *flags], standalone_mode=False)
    assert ("without a key" in capsys.readouterr().err) == warns
