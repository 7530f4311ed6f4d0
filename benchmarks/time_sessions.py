"""Measures what reuse gains, through the installed command: follow-ups, --cache and --prompts.

Usage: python benchmarks/time_sessions.py follow-up|cache|many|shared|memory [flags of generate]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-m", "specdec_cli", "generate", "-q", *sys.argv[2:]]
THINGS = ["lamp", "kettle", "ladder", "map", "violin", "drum", "basket", "clock", "saddle", "rope"]
ROOMS = ["attic", "cellar", "kitchen", "garage", "hall", "shed", "office", "barn"]


def history(seed: int) -> list[dict[str, str]]:
    """About 2,000 tokens, and new ones for each seed."""
    pick = random.Random(seed).choice
    facts = (f"Box {n} holds a {pick(THINGS)} from the {pick(ROOMS)}." for n in range(165))
    return [
        {"role": "user", "content": f"Inventory {seed}. " + " ".join(facts)},
        {"role": "assistant", "content": "I have read the inventory."},
    ]


def asking(messages: list[dict[str, str]], question: str) -> dict[str, object]:
    return {"messages": [*messages, {"role": "user", "content": question}]}


def answers(
    records: list[dict[str, object]], tokens: int, *flags: str
) -> Iterator[tuple[dict, int]]:
    """Each line, with the process's resident bytes when it came."""
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        print(*map(json.dumps, records), sep="\n", file=file, flush=True)
        command = [*COMMAND, "--prompts", file.name, "-n", str(tokens), *flags]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as run:
            for line in run.stdout:
                yield json.loads(line), psutil.Process(run.pid).memory_info().rss


def follow_up() -> None:
    records = [asking(history(0), f"What is in box {box}?") for box in (7, 12, 31, 99)]
    # In a batch they would arrive together, and all wait for the first one's prefill.
    fresh, *later = (line for line, _ in answers(records, 8, "--parallel", "1"))
    seconds = [line["stats"]["prefill_seconds"] for line in (fresh, *later)]
    print(f"{fresh['prompt_tokens']} tokens; first token fresh {seconds[0]:.2f} s")
    print(
        *(f"reused: {each:.2f} s, {seconds[0] / each:.0f}x sooner" for each in seconds[1:]),
        sep="\n",
    )


def cache() -> None:
    past = history(time.time_ns())

    def first_token(question: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "messages.json")).write_text(json.dumps(asking(past, question)))
            began = time.perf_counter()
            command = [*COMMAND, "--messages", str(file), "--cache", "-n", "8"]
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as run:
                run.stdout.read(1)
                seconds = time.perf_counter() - began
                run.stdout.read()
        return seconds

    fresh = first_token("Where is box 7 from?")
    print(f"from the process's start to the first token, fresh: {fresh:.2f} s")
    for box in (12, 31, 99):
        seconds = first_token(f"What is in box {box}?")
        print(f"cached: {seconds:.2f} s, {fresh / seconds:.1f}x sooner")


def short_prompts(count: int) -> list[dict[str, object]]:
    pick = random.Random(0).choice
    return [{"prompt": f"Why keep {n} {pick(THINGS)}s in a {pick(ROOMS)}?"} for n in range(count)]


def many() -> None:
    began = time.perf_counter()
    stats = [line["stats"] for line, _ in answers(short_prompts(100), 16, "--parallel", "1")]
    wall = time.perf_counter() - began
    work = sum(each["prefill_seconds"] + each["decode_seconds"] for each in stats)
    print(f"{len(stats)} prompts: {wall:.1f} s, {wall / work:.3f} times their reading and decoding")


def shared() -> None:
    """200 records that share 500 tokens of instructions, in turns of 50."""
    instructions = history(0)[0]["content"][:1500] + " Answer the next question in two sentences."
    records = [{**each, "system": instructions} for each in short_prompts(200)]
    seconds, tokens = {"auto": 0.0, "1": 0.0}, {"auto": [], "1": []}
    for turn in range(4):
        for parallel in sorted(seconds, reverse=turn % 2):
            began = time.perf_counter()
            lines = [line for line, _ in answers(records[turn::4], 20, "--parallel", parallel)]
            seconds[parallel] += time.perf_counter() - began
            tokens[parallel] += [line["tokens"] for line in lines]
    print(f"{lines[0]['prompt_tokens']} tokens in a prompt; seconds by --parallel: {seconds}")
    print(f"{seconds['1'] / seconds['auto']:.2f}x; same tokens: {tokens['1'] == tokens['auto']}")


def memory() -> None:
    sizes = [size for _, size in answers(short_prompts(1001), 2)]
    print(
        *(f"after {count}: {sizes[count - 1] / 1e6:.0f} MB" for count in (100, 500, 1000)), sep="\n"
    )


{"follow-up": follow_up, "cache": cache, "many": many, "shared": shared, "memory": memory}[
    sys.argv[1]
]()
