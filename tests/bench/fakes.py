"""A testbed whose clock is made up, and a stand-in for llama-server."""

import json
import random
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

from specdec_cli._reporter import SilentReporter
from specdec_cli.chat._answer import AnswerReader
from specdec_cli.config._settings import Settings
from specdec_cli.decoding._records import Guess, Round
from specdec_cli.evaluation.bench._benchmark import Benchmark, Schedule
from specdec_cli.evaluation.bench._gates import Gates
from specdec_cli.evaluation.bench._prompts import Prompt

TOKEN_SECONDS = 0.1
PREFILL_SECONDS = 1.0
STOCK_SPEED = 1.25


def prompt(text, category="chat", later_turns=()):
    return Prompt(category, [{"role": "user", "content": text}], later_turns)


PROMPTS = [prompt("a"), prompt("bb"), prompt("ccc", "edit"), prompt("dddd", "edit")]


def arm(draft="small", **values):
    return Settings(**{"target": "big", "draft": draft, "max_tokens": 7, "seed": 0, **values})


class FakeTestbed:
    """A speculative round keeps two of three guesses. `speeds` is each draft's true speed-up."""

    def __init__(self, speeds=None, *, noise=0.0, seed=0, wrong=(), interrupt_at=None, **facts):
        self.speeds = {"none": 1.0, **(speeds or {"small": 1.5})}
        self.exactness_slows_plain = facts.pop("slows_plain", False)
        self.files = self.models = self
        self.target = SimpleNamespace(metadata=facts.pop("metadata", {}), tensors={})
        self.reporter, self.draft_for = SilentReporter(), lambda request: request.draft
        self.settled = lambda request: request
        self.calls = []
        self.loaded = None
        self._noise, self._random = noise, random.Random(seed)
        self._wrong, self._interrupt_at, self._facts = wrong, interrupt_at, facts

    def close(self):
        pass

    def encode(self, messages, settings):
        return list("|".join(message["content"] for message in messages).encode())

    @property
    def dialogue(self):
        return self

    def reader(self, tokens, request, messages):
        return AnswerReader()

    def check_fits(self, longest_prompt):
        self.loaded = longest_prompt

    def forget_prompt(self):
        self.calls.clear()

    def run(self, tokens, settings):
        draft = settings.draft[0]
        if len(self.calls) == self._interrupt_at:
            raise KeyboardInterrupt
        self.calls.append((draft, bytes(tokens).decode()))
        speed = self.speeds[draft] * (1 if settings.bit_exact else STOCK_SPEED)
        pace = TOKEN_SECONDS / speed * self._random.lognormvariate(0, self._noise)
        answer = list(range(settings.max_tokens))
        if draft in self._wrong or not settings.lossless:
            answer[3] = 99
        yield _round(0, answer[:1], 0, PREFILL_SECONDS, settings)
        step = 1 if draft == "none" else 3
        for index, start in enumerate(range(1, len(answer), step), start=1):
            made = answer[start : start + step]
            elapsed = PREFILL_SECONDS + pace * (start - 1 + len(made))
            yield _round(index, made, pace * len(made), elapsed, settings)

    def bit_exact(self, settings):
        return settings.bit_exact

    def cost_curve(self):
        return {1: 0.1, 2: 0.13, 4: 0.18}

    def draft_name(self, settings):
        return settings.draft[0].rpartition("/")[2]

    def describe(self):
        drafts = [_identity(name) for name in self.speeds if name not in ("none", "lookup")]
        known = {"target": _identity("big"), "drafts": drafts, "device": "cpu", "threads": 2}
        return known | self._facts


def _identity(name):
    return {"name": name, "quant": "Q8_0", "size_bytes": 10**8, "fingerprint": f"of-{name}"}


def _round(index, tokens, seconds, elapsed, settings):
    guesses = (Guess(0, "draft", 0.5),) * 3 if len(tokens) > 1 else ()
    return Round(
        index=index,
        position=0,
        tokens=tuple(tokens),
        texts=tuple(map(str, tokens)),
        guesses=guesses,
        accepted=len(tokens) - 1,
        rejection=None,
        given_up=(0.7,) if 99 in tokens and not settings.lossless else (),
        draft_seconds=0.2 * seconds if guesses else 0.0,
        verify_seconds=0.7 * seconds if guesses else seconds,
        elapsed=elapsed,
        finish_reason=None,
    )


def prepared(testbed, candidates=None, *, prompts=PROMPTS, runs=2, servers=(), **gates):
    schedule = Schedule(candidates or [arm()], prompts, "mine.txt", runs, servers, Gates(**gates))
    schedule.room(testbed.files)
    return Benchmark(schedule, testbed, SilentReporter())


def report_of(testbed, candidates=None, **choices):
    benchmark = prepared(testbed, candidates, **choices)
    benchmark.run()
    return benchmark.report()


@contextmanager
def stand_in_server(*, context=4096, timings=None, replies=None, build="b1"):
    """Yield a loopback URL and the requests sent to it. `replies` overrides a route's answer."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            settings = {"default_generation_settings": {"n_ctx": context}}
            self.answer({**settings, "model_path": "C:\\models\\big.gguf", "build_info": build})

        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            openai = self.path == "/v1/completions"
            count = requests[-1]["max_tokens" if openai else "n_predict"]
            times = {"prompt_ms": 2000, "predicted_ms": 200 * (count - 1), **(timings or {})}
            text = {"choices": [{"text": ""}]} if openai else {"content": ""}
            self.answer({**text, "tokens": [5] * count, "timings": times})

        def answer(self, usual):
            status, body = (replies or {}).get(self.path, (200, usual))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *ignored):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
            thread.join()
