"""Sends `specdec serve` good, bad and abandoned requests from several clients.

Every good answer must arrive, and memory must stay flat. What follows `--` goes to specdec, such
as `-- -m model.gguf -t 4`.
"""

import argparse
import http.client
import json
import random
import re
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import psutil
from _servers import SPECDEC_SERVE, serving

# The prompts are model-written.
LONG_ANSWERS = [
    "Explain how a bicycle stays upright.",
    "Write a Python class for a bank account, with deposits, withdrawals and a history.",
    "Describe the water cycle to a child, step by step.",
    "Write a shell script that backs up a folder every night, and explain it.",
    "List ten things to pack for a week of hiking, with a reason for each.",
    "Tell a story about a lighthouse keeper.",
]
SHORT_PROMPTS = ["Hi", "Count.", "Rhyme.", "Why?", "Hola", "Sing."]
BAD_BODIES = [
    b"",
    b'{"messages": [',
    b"\xff\xfe\x00",
    b"[" * 100_000,
    b'{"messages": "Hi"}',
    b'{"messages": [{"role": "user", "content": "\\ud800"}]}',
    b'{"messages": [{"role": "user", "content": "Hi"}], "n": -3}',
    b'{"messages": [{"role": "user", "content": "Hi"}], "temperature": NaN}',
    b'{"messages": [{"role": "user", "content": "Hi"}], "json_schema": {"type": "thing"}}',
    b" " * (9 << 20),
]


class Server:
    def __init__(self, pid, port):
        self.process, self.port = psutil.Process(pid), port

    def post(self, body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        data = body if isinstance(body, bytes) else json.dumps(body)
        connection.request("POST", "/v1/chat/completions", data)
        return closing(connection)

    def answer(self, body):
        """Return the text and the tokens."""
        with self.post({**body, "return_tokens": True}) as connection:
            response = connection.getresponse()
            if not body.get("stream"):
                reply = json.load(response)
                return reply["choices"][0]["message"]["content"], reply["tokens"]
            pieces = []
            for line in response:
                if line.startswith(b"data: {"):
                    chunk = json.loads(line[6:])
                    pieces.append(chunk["choices"][0]["delta"].get("content", ""))
            return "".join(pieces), chunk["tokens"]

    def megabytes(self):
        return self.process.memory_info().rss / 1e6


def chat(prompt, **fields):
    return {"messages": [{"role": "user", "content": prompt}], "temperature": 0, **fields}


def soak(server, options):
    variants = [
        {},
        {"temperature": 0.9, "seed": 5},
        {"response_format": {"type": "json_object"}},
    ]
    bodies = [
        chat(prompt, max_tokens=options.tokens, **variant)
        for prompt, variant in zip(
            SHORT_PROMPTS * 2, variants * 2 + variants[::-1] * 2, strict=True
        )
    ]
    expected = [server.answer({**body, "cache_prompt": False}) for body in bodies]

    def good(chance):
        which = chance.randrange(len(bodies))
        return server.answer({**bodies[which], "stream": chance.random() < 0.5}) == expected[which]

    def bad(chance):
        with server.post(chance.choice(BAD_BODIES)) as connection:
            response = connection.getresponse()
            return response.status in (400, 413) and bool(json.load(response)["error"]["message"])

    def hang_up(chance):
        body = chat(chance.choice(LONG_ANSWERS), stream=chance.random() < 0.5)
        with server.post(body) as connection:
            if body["stream"] and chance.random() < 0.25:  # Wait until it is being answered.
                return any(
                    re.search(rb'"content":"[^"]', each) for each in connection.getresponse()
                )
            time.sleep(chance.random() / 10)
            return True

    def one(number):
        chance = random.Random(number)
        [kind] = chance.choices([good, bad, hang_up], [5, 3, 2])
        try:
            right = kind(chance)
        except (OSError, http.client.HTTPException, ValueError, LookupError) as error:
            print(f"request {number} ({kind.__name__}): {error!r}")
            right = False
        return kind.__name__, right, server.megabytes()

    began = time.perf_counter()
    with ThreadPoolExecutor(options.clients) as clients:
        results = list(clients.map(one, range(options.requests)))
    seconds = time.perf_counter() - began
    sent = Counter(kind for kind, _, _ in results)
    wrong = Counter(kind for kind, right, _ in results if not right)
    print(f"{len(results)} requests from {options.clients} clients in {seconds:.0f} s")
    for kind, count in sorted(sent.items()):
        print(f"  {kind:8} {count:5} sent, {wrong[kind]} went wrong")
    memory, fifth = [megabytes for _, _, megabytes in results], max(len(results) // 5, 1)
    medians = [statistics.median(memory[at : at + fifth]) for at in range(0, len(memory), fifth)]
    print("Resident MB, the median of each fifth:", *(f"{each:.1f}" for each in medians))
    return not wrong


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tokens", type=int, default=2, help="For each answer. Default: 2.")
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=8)
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:split], argparse.Namespace(flags=words[split + 1 :]))
    with serving("specdec", [*SPECDEC_SERVE, *options.flags]) as (server, process):
        passed = soak(Server(process.pid, urlsplit(server.url).port), options)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
