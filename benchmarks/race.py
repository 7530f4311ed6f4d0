"""Races `specdec serve` against llama-server over HTTP, and writes OUT.json and the chart OUT.svg.

Every server gets the same model file, threads and prompt tokens: greedy, with thinking and the
prompt cache off. All answer one prompt before the next begins, and take turns to go first. The
default prompts are model-written, and nothing in specdec is fitted to them.

  python benchmarks/race.py MODEL --llama-server PATH
  python benchmarks/race.py MODEL --llama-server PATH --ours 'specdec=--draft small.gguf' \\
      --ours 'specdec, plain=--draft none' --peer 'llama-server=' \\
      --peer 'llama-server, draft=-md small.gguf --spec-type draft-simple'
"""

import argparse
import json
import shlex
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import asdict
from html import escape
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from _servers import SPECDEC_SERVE, serving

from specdec_cli._reporter import SilentReporter
from specdec_cli.config._settings import Settings
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.evaluation.bench._environment import describe_machine
from specdec_cli.evaluation.bench._prompts import load_prompts
from specdec_cli.evaluation.bench._report import Comparison
from specdec_cli.evaluation.bench._server_messages import Completion, for_specdec
from specdec_cli.evaluation.bench._statistics import Pair

WIDTH, LABELS, BARS, ROW = 640, 170, 330, 22  # In pixels.
OURS, PEER = "#1f77b4", "#9aa0a6"


def answer(server, prompt, settings):
    """specdec gets the messages, as from any chat client, so its draft can use its own template."""
    if not server.facts().is_specdec:
        return server.complete(prompt, settings)
    body = for_specdec(prompt, settings) | {"messages": prompt.messages, "reasoning_effort": "none"}
    del body["prompt"]
    with closing(HTTPConnection(urlsplit(server.url).netloc)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(body))
        reply = json.load(connection.getresponse())
    if reply.get("usage", {}).get("prompt_tokens") != len(prompt):
        sys.exit(f"{server.name} did not answer the same {len(prompt)} tokens: {reply}")
    return Completion.model_validate(reply | {"content": ""}).stats()


def race(servers, prompts, settings, runs):
    """Return a sample for each server's answer to each (category, tokens) of `prompts`."""
    for server in servers:  # Page the weights in.
        answer(server, prompts[0][1], settings.changed(max_tokens=4))
    samples = []
    for turn, (category, tokens) in enumerate(prompts * runs):
        first = turn % len(servers)
        for server in [*servers[first:], *servers[:first]]:
            began = time.perf_counter()
            stats = answer(server, tokens, settings)
            samples.append(
                {
                    "arm": server.name,
                    "prompt": turn % len(prompts) + 1,
                    "category": category,
                    "tokens": stats.tokens,
                    "wall_seconds": time.perf_counter() - began,
                    "prefill_seconds": stats.prefill_seconds,
                    "decode_seconds": stats.decode_seconds,
                }
            )
            print(f"{category:16} {server.name:24} {stats.tokens_per_second:6.1f}", flush=True)
    return samples


def compare(ours, theirs, clock="decode_seconds"):
    """Decoding is timed from the first token, and the wall clock from the request."""
    untimed = clock == "decode_seconds"
    return Comparison.of(
        [
            Pair(
                a["prompt"],
                len(a["tokens"]) - untimed,
                a[clock],
                len(b["tokens"]) - untimed,
                b[clock],
            )
            for a, b in zip(ours, theirs, strict=True)
        ]
    )


def figures(samples, names):
    """Each arm's speed, and that of the first arm over it."""
    by_arm = {name: [each for each in samples if each["arm"] == name] for name in names}
    ours = by_arm[names[0]]

    def of(answers, category):
        return [each for each in answers if each["category"] == category]

    return {
        name: {
            "tokens_per_second": sum(len(each["tokens"]) - 1 for each in answers)
            / sum(each["decode_seconds"] for each in answers),
            "first_token_seconds": sum(each["prefill_seconds"] for each in answers) / len(answers),
            "answers": len(answers),
            "same_tokens": sum(
                a["tokens"] == b["tokens"] for a, b in zip(ours, answers, strict=True)
            ),
            "decoding": compare(ours, answers),
            "end_to_end": compare(ours, answers, "wall_seconds"),
            "categories": {
                category: compare(of(ours, category), of(answers, category))
                for category in dict.fromkeys(each["category"] for each in answers)
            },
        }
        for name, answers in by_arm.items()
    }


def chart(arms, peers, caption):
    """Tokens a second for each arm; then, by category, the lead over the fastest peer."""
    ours, rival = next(iter(arms)), max(peers, key=lambda name: arms[name]["tokens_per_second"])
    parts, y = [], 4

    def text(x, words, style=""):
        parts.append(f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>')

    def bars(title, rows, mark=None):
        nonlocal y
        y += ROW + 4
        text(12, title, 'font-weight="bold"')
        top, scale = y + 6, BARS / max([mark or 0, *(value for _, value, _, _ in rows)])
        for label, value, figure, colour in rows:
            y += ROW
            text(LABELS - 8, label, 'text-anchor="end"')
            size = f'width="{value * scale:.0f}" height="15" fill="{colour}"'
            parts.append(f'<rect x="{LABELS}" y="{y - 12}" {size}/>')
            text(LABELS + max(value, mark or 0) * scale + 6, figure)
        if mark:
            line = f"M{LABELS + mark * scale:.0f} {top}V{y + 7}"
            parts.append(f'<path d="{line}" stroke="#222" stroke-dasharray="3"/>')

    speeds = {name: arm["tokens_per_second"] for name, arm in arms.items()}
    bars(
        "Tokens a second",
        [(n, speed, f"{speed:.1f}", PEER if n in peers else OURS) for n, speed in speeds.items()],
    )
    leads = {name: each.speedup for name, each in arms[rival]["categories"].items() if each.speedup}
    bars(
        f"{ours} over {rival}: {arms[rival]['decoding'].text} in all; the line is 1x",
        [
            (name.replace("_", " "), leads[name], f"{leads[name]:.1f}x", OURS)
            for name in sorted(leads, key=leads.get, reverse=True)
        ],
        mark=1,
    )
    y += ROW + 4
    text(12, caption, 'font-size="11" fill="#555"')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 12}" '
        'font-family="sans-serif" font-size="13" fill="#222">\n'
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("model", help="As specdec's --target.")
    add("--llama-server", default="llama-server", metavar="PATH")
    add("--ours", action="append", metavar="NAME=FLAGS", help="The first is compared with all.")
    add("--peer", action="append", metavar="NAME=FLAGS", help="A llama-server. Default: plain.")
    add("--prompts", type=Path, default=Path(__file__).with_name("race_prompts.jsonl"))
    add("--limit", type=int, help="Use only so many of the prompts.")
    add("--tokens", type=int, default=96, help="The most for each answer. Default: 96.")
    add("--runs", type=int, default=1)
    add("--threads", type=int)
    add("--out", default="race")
    return parser.parse_args()


def named_flags(texts):
    return {text.partition("=")[0]: shlex.split(text.partition("=")[2]) for text in texts}


def main():
    options = parse_options()
    ours, peers = (
        named_flags(options.ours or ["specdec"]),
        named_flags(options.peer or ["llama-server"]),
    )
    settings = Settings(
        target=options.model, draft="none", reasoning="off", max_tokens=options.tokens, seed=0
    )
    files = ModelFiles(settings, [settings], SilentReporter())
    prompts = [
        (prompt.category, files.encode(prompt.messages, prompt.request(settings)))
        for prompt in load_prompts(options.prompts, options.limit)
    ]
    threads = str(options.threads or files.threads)
    context = str(max(len(tokens) for _, tokens in prompts) + options.tokens + 256)
    peer = [
        options.llama_server,
        "-m",
        str(files.target.path),
        "-tb",
        threads,
        "-c",
        context,
        "-np",
        "1",
    ]
    commands = {name: [*SPECDEC_SERVE, "-m", options.model, *flags] for name, flags in ours.items()}
    commands |= {name: [*peer, *flags] for name, flags in peers.items()}
    with ExitStack() as stack:
        servers = [  # One after the other, so that no calibration runs beside a load.
            stack.enter_context(serving(name, [*command, "-t", threads]))[0]
            for name, command in commands.items()
        ]
        samples = race(servers, prompts, settings, options.runs)
        builds = {server.name: server.facts().build for server in servers}

    arms, machine = figures(samples, list(commands)), describe_machine()
    for name, arm in arms.items():
        print(
            f"\n{name}: {arm['tokens_per_second']:.1f} tokens a second; "
            f"the first after {arm['first_token_seconds']:.2f} s."
        )
        if name != servers[0].name:
            print(
                f"  {servers[0].name} over it: {arm['decoding'].text} in decoding, "
                f"{arm['end_to_end'].text} from request to reply.\n"
                f"  The same tokens in {arm['same_tokens']} of {arm['answers']} answers."
            )
    caption = (
        f"{files.target.name}; {len(prompts)} prompts, up to {options.tokens} tokens; "
        f"{machine['processor']}, -t {threads}."
    )
    setup = {"caption": caption, "flags": ours | peers, "builds": builds, **machine}
    result = json.dumps({"setup": setup, "arms": arms, "samples": samples}, default=asdict)
    Path(f"{options.out}.json").write_text(result + "\n", "utf-8")
    Path(f"{options.out}.svg").write_text(chart(arms, peers, caption), "utf-8")


if __name__ == "__main__":
    main()
