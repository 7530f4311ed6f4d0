"""Measures the speed-up over plain decoding on a tool loop and on completing code, over HTTP.

Two servers get the same greedy requests, and take turns to go first. The loop is the task of
agent_clients.py. The code is specdec's own, cut at seeded lines: the model fills the gap where it
can, and otherwise continues the text before it. Flags for the speculating server follow `--`.

  python benchmarks/time_agents.py MODEL [--tasks 3] [--completions 12] [-- --draft small.gguf]
"""

import argparse
import functools
import random
import time
from contextlib import ExitStack
from pathlib import Path

import agent_clients
import openai
from _servers import SPECDEC_SERVE, serving

import specdec_cli
from specdec_cli.evaluation.bench._statistics import Pair, paired_speedup

LINES_BEFORE, LINES_AFTER, CODE_TOKENS = 40, 10, 64


class Race:
    """Sends each request to both servers, and checks that their tokens are the same."""

    def __init__(self, speculating, plain):
        self.clients = (speculating, plain)
        self.decoding, self.whole = [], []

    def ask(self, route, **fields):
        number, replies = len(self.whole), {}
        for client in self.clients[:: 1 if number % 2 else -1]:
            began = time.perf_counter()
            create = route(client).create
            reply = create(model="any", temperature=0, extra_body={"return_tokens": True}, **fields)
            replies[client] = reply, time.perf_counter() - began
        (ours, seconds), (plain, plain_seconds) = map(replies.get, self.clients)
        if ours.tokens != plain.tokens:
            raise SystemExit("The two servers wrote different tokens.")
        size = len(ours.tokens)
        self.whole.append(Pair(number, size, seconds, size, plain_seconds))
        if size > 1:
            times = [each.timings["predicted_ms"] for each in (ours, plain)]
            self.decoding.append(Pair(number, size - 1, times[0], size - 1, times[1]))
        return ours

    def report(self, name):
        tokens = sum(pair.tokens for pair in self.whole)
        print(f"{name}: {len(self.whole)} requests, {tokens} tokens, the same as plain decoding's")
        for label, pairs in (("decoding", self.decoding), ("whole requests", self.whole)):
            if gain := paired_speedup(pairs):
                interval = f" (95%: {gain.low:.2f} to {gain.high:.2f})" if gain.low else ""
                print(f"  {label}: {gain.ratio:.2f}x{interval}", flush=True)


def tool_loop(race, tasks, **fields):
    ask = functools.partial(race.ask, lambda client: client.chat.completions, **fields)
    for item in list(agent_clients.PRICES)[:tasks]:
        answer = agent_clients.chat_loop(ask, agent_clients.question(item))
        right = agent_clients.is_right(item, answer)
        print(f"{'Right' if right else 'Wrong'}: {answer!r:.100}", flush=True)
    race.report("Tool loop")


def code(race, completions):
    files = sorted(Path(specdec_cli.__file__).parent.rglob("*.py"))
    texts = [file.read_text("utf-8").splitlines(keepends=True) for file in files]
    chance = random.Random(0)
    ask = functools.partial(race.ask, lambda client: client.completions, max_tokens=CODE_TOKENS)
    for lines in chance.sample([each for each in texts if len(each) > 100], completions):
        cursor = chance.randrange(LINES_BEFORE, len(lines) - 2 * LINES_AFTER)
        prompt = "".join(lines[cursor - LINES_BEFORE : cursor]).rstrip()
        try:
            ask(prompt=prompt, suffix="\n" + "".join(lines[cursor + 3 :][:LINES_AFTER]))
        except openai.BadRequestError:
            ask(prompt=prompt)
    race.report("Code")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--tasks", type=int, default=3, choices=range(4))
    parser.add_argument("--completions", type=int, default=12)
    parser.add_argument("--no-thinking", action="store_true")
    parser.add_argument("flags", nargs="*")
    options = parser.parse_intermixed_args()
    with ExitStack() as stack:
        clients = []
        for name, flags in (("specdec", options.flags), ("plain", ["--draft", "none"])):
            command = [*SPECDEC_SERVE, "-m", options.model, *flags]
            server, _ = stack.enter_context(serving(name, command))
            clients.append(openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused"))
            clients[-1].completions.create(model="any", prompt="Warm up.", max_tokens=4)
        if options.tasks:
            thinking = {"reasoning_effort": "none"} if options.no_thinking else {}
            tool_loop(Race(*clients), options.tasks, **thinking)
        if options.completions:
            code(Race(*clients), options.completions)


if __name__ == "__main__":
    main()
