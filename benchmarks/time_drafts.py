"""Times a draft against lookup with `specdec bench`, and measures the memory that it adds.

python benchmarks/time_drafts.py MODEL
python benchmarks/time_drafts.py MODEL --cases greedy --runs 3 --prompts mine.jsonl
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
SPECDEC = (sys.executable, "-m", "specdec_cli")
CASES = {
    "greedy": ("--reasoning", "off"),
    "sampled": ("--reasoning", "off", "--temp", "0.7"),
    "thinking": ("--reasoning", "show"),
    "long": ("--reasoning", "off"),
}
LONG_TEXT_BYTES = 16_000  # About 4,000 tokens.


def long_prompt():
    """Pages of this project's manual, and a request that is not answered by copying."""
    text = "\n\n".join(path.read_text() for path in sorted((HERE.parent / "docs").rglob("*.md")))
    return f"{text[:LONG_TEXT_BYTES]}\n\nExplain to a beginner what this program is for."


def time_case(case, given, prompts):
    options = ("--prompts", prompts, "--runs", given.runs, "-n", given.tokens, *CASES[case])
    limit = ("--limit", given.limit) if given.limit and case != "long" else ()
    arms = ("-m", given.model, "--draft", "lookup", "--draft", given.draft)
    command = map(str, (*SPECDEC, "bench", *arms, *options, *limit, "--json"))
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    plain, lookup, draft = report["arms"][:3]
    ratios = defaultdict(list)
    for ours, theirs in zip(draft["samples"], plain["samples"], strict=True):
        if ours["decoded_tokens"]:
            ratios[ours["prompt"]].append(theirs["decode_seconds"] / ours["decode_seconds"])
    print(
        f"{case}: {draft['name']} is {draft['speedup'] / lookup['speedup']:.2f}x lookup and "
        f"{draft['speedup']:.2f}x plain, at {draft['tokens_per_round']:.2f} tokens a round. "
        f"Its worst prompt is {min(map(median, ratios.values())):.2f}x plain. "
        f"The longest has {max(each['prompt_tokens'] for each in draft['samples'])} tokens. "
        f"Identical: {draft['identical']}.",
        flush=True,
    )


def peak_megabytes(model, draft):
    command = (*SPECDEC, "generate", "Explain tides.", "-m", model, "--draft", draft, "-n", "32")
    with subprocess.Popen([*command, "-q"], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"generate failed with --draft {draft}")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--draft", default="auto")
    parser.add_argument("--prompts", type=Path, default=HERE / "race_prompts.jsonl")
    everything = [*CASES, "memory"]
    parser.add_argument("--cases", nargs="+", choices=everything, default=everything)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--limit", type=int)
    parser.add_argument("--tokens", type=int, default=128)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        long = Path(folder, "long.jsonl")
        long.write_text(json.dumps({"prompt": long_prompt()}))
        for case in filter(CASES.__contains__, given.cases):
            time_case(case, given, long if case == "long" else given.prompts)
    if "memory" in given.cases:
        added = peak_megabytes(given.model, given.draft) - peak_megabytes(given.model, "lookup")
        print(f"memory: the draft adds {added:.0f} MB.")


if __name__ == "__main__":
    main()
