"""Records the answers that refit_policy.py replays. Run it again when the default pair changes."""

import argparse
from itertools import product
from pathlib import Path

from policy.recording import record

from specdec_cli._reporter import SilentReporter
from specdec_cli.config._settings import Settings
from specdec_cli.engine._engine import open_engine
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.evaluation.bench._prompts import load_prompts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("draft")
    parser.add_argument("output", type=Path, help="must not exist yet")
    parser.add_argument("--prompts", type=Path, help="default: the built-in suite")
    parser.add_argument("--limit", type=int, default=1000, help="default: every prompt")
    parser.add_argument("--temperatures", type=float, nargs="+", default=[0.0, 0.7])
    parser.add_argument("--reasoning", choices=["show", "off"], default="off")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    if given.output.exists():
        parser.error(f"{given.output} exists")

    settings = Settings(
        target=given.target, draft=given.draft, threads=given.threads, max_tokens=128
    )
    files = ModelFiles(settings, [settings], SilentReporter())
    runs = list(product(given.temperatures, load_prompts(given.prompts, given.limit)))
    with open_engine(files, 1024) as engine, given.output.open("x") as output:
        for seed, (temperature, prompt) in enumerate(runs):
            request = settings.changed(
                temperature=temperature, seed=seed, reasoning=given.reasoning
            )
            tokens = files.encode(prompt.messages, request)
            print(record(engine, prompt.category, tokens, request).as_line(), file=output)
            output.flush()
            print(f"{seed + 1} of {len(runs)}", flush=True)


if __name__ == "__main__":
    main()
