"""Measures `specdec serve`. What follows `--` goes to specdec, such as `-- -m model.gguf -t 4`.

speed  The server's decoding speed over `generate`'s, on the same prompts in alternating order.
soak   Mixed requests from several clients: every good answer must arrive, and memory stay flat.
"""

import argparse
import http.client
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

SPECDEC = [sys.executable, "-m", "specdec_cli"]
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
    b'{"messages": [{"role": "user", "content": "Hi"}], "n": 3}',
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
        """The text, the tokens, and the seconds between the first text and the end."""
        with self.post({**body, "return_tokens": True}) as connection:
            response = connection.getresponse()
            if not body.get("stream"):
                reply = json.load(response)
                return reply["choices"][0]["message"]["content"], reply["tokens"], None
            pieces, began = [], None
            for line in response:
                if line.startswith(b"data: {"):
                    chunk = json.loads(line[6:])
                    pieces.append(chunk["choices"][0]["delta"].get("content", ""))
                    began = began or (time.perf_counter() if pieces[-1] else None)
            return "".join(pieces), chunk["tokens"], began and time.perf_counter() - began

    def megabytes(self):
        return self.process.memory_info().rss / 1e6


@contextmanager
def serving(flags):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with log.open("wb") as stderr:
            process = subprocess.Popen([*SPECDEC, "serve", "--port", "0", *flags], stderr=stderr)
        try:
            while not (ready := re.search(r"Serving .*:(\d+)/v1", log.read_text())):
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.2)
            yield Server(process.pid, int(ready[1]))
        finally:
            process.terminate()
            process.wait()
        if process.returncode or "error:" in log.read_text():
            sys.exit(f"The server ended with {process.returncode}:\n{log.read_text()[-3000:]}")


def chat(prompt, **fields):
    return {"messages": [{"role": "user", "content": prompt}], "temperature": 0, **fields}


def speed(server, options):
    def generated(prompt):
        command = [*SPECDEC, "generate", prompt, "--json", "-q", "-n", str(options.tokens)]
        run = subprocess.run([*command, *options.flags], capture_output=True, check=True)
        result = json.loads(run.stdout)
        return result["tokens"], result["stats"]["decode_seconds"]

    def served(prompt):
        # Like a new process, it starts with nothing read and nothing learned.
        body = chat(prompt, max_tokens=options.tokens, stream=True, cache_prompt=False)
        return server.answer(body)[1:]

    ratios, same = [], True
    for number in range(options.pairs):
        prompt = LONG_ANSWERS[number % len(LONG_ANSWERS)]
        order = (served, generated) if number % 2 else (generated, served)
        results = {way: way(prompt) for way in order}
        same &= results[served][0] == results[generated][0]
        ours, theirs = ((len(results[way][0]) - 1) / results[way][1] for way in (served, generated))
        ratios.append(ours / theirs)
        print(f"server {ours:6.1f} tokens/s, generate {theirs:6.1f}: {ratios[-1]:.3f}", flush=True)
    print(
        f"The server streams at {statistics.geometric_mean(ratios):.3f} of generate's speed "
        f"({min(ratios):.2f} to {max(ratios):.2f}), with {'the same' if same else 'OTHER'} tokens."
    )
    return same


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
    expected = [server.answer({**body, "cache_prompt": False})[:2] for body in bodies]

    def good(chance):
        which = chance.randrange(len(bodies))
        return (
            server.answer({**bodies[which], "stream": chance.random() < 0.5})[:2] == expected[which]
        )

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
    parser.add_argument("what", choices=["speed", "soak"])
    parser.add_argument("--tokens", type=int, help="For each answer. Default: 96; 2 in soak.")
    parser.add_argument("--pairs", type=int, default=len(LONG_ANSWERS))
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=8)
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:split], argparse.Namespace(flags=words[split + 1 :]))
    measure, tokens = (speed, 96) if options.what == "speed" else (soak, 2)
    options.tokens = options.tokens or tokens
    with serving(options.flags) as server:
        passed = measure(server, options)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
