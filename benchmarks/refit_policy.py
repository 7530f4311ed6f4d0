"""Refits drafting/_constants.py by replaying recorded answers on several simulated machines."""

import argparse
import math
import re
from collections import defaultdict
from pathlib import Path
from statistics import fmean, geometric_mean

from policy.machines import MACHINES
from policy.odds_fit import fitted_odds
from policy.recording import read_recordings
from policy.simulation import simulate

from specdec_cli.drafting import _constants

CHOICES = {
    "SPEED_MEMORY": (0.6, 0.8, 0.9, 0.95, 0.98),
    "CHANCE_MEMORY": (0.7, 0.85, 0.95, 0.98),
    "TRUST_MEMORY": (0.9, 0.95, 0.98),
    "SURE_FROM": (0.3, 0.5, 0.7, 0.85),
    "MENDED_SHARE": (0.0, 0.25, 0.5, 0.75, 1.0),
    "WORTH_SCORING": (0.1, 0.2, 0.3, 0.45, 0.6, 0.75),
    "MOST_SCORED": (1, 2, 3, 5, 7, 11, 15),
}
LEAST_GAIN = 0.001  # A smaller one is the luck of these answers.
FIXED_LENGTHS = (1, 2, 3, 4, 5, 7)


def score(recordings):
    """The mean log speed-up. Reading the prompt before the first token counts as time, too."""
    outcomes = (simulate(each, machine) for machine in MACHINES.values() for each in recordings)
    return fmean(math.log(each.plain_seconds / (each.delay + each.seconds)) for each in outcomes)


def refit(recordings):
    values = fitted_odds(recordings)
    vars(_constants).update(values)
    best, unsettled = score(recordings), dict.fromkeys(CHOICES)
    while unsettled:
        name = next(iter(unsettled))
        del unsettled[name]
        choices, values[name] = CHOICES[name], getattr(_constants, name)
        below = [choice for choice in choices if choice < values[name]][-1:]
        above = [choice for choice in choices if choice > values[name]][:1]
        for choice in below + above:
            setattr(_constants, name, choice)
            if (tried := score(recordings)) > best + LEAST_GAIN:
                best, values[name] = tried, choice
                unsettled |= dict.fromkeys(CHOICES)
                break
        setattr(_constants, name, values[name])
        print(f"{name} = {values[name]}: {math.exp(best):.3f}x", flush=True)
    return values


def write(values):
    path = Path(_constants.__file__)
    text = path.read_text()
    for name, value in values.items():
        text = re.sub(rf"^{name} = (\(.*?\)|\S+)", f"{name} = {value}", text, flags=re.MULTILINE)
    path.write_text(text)


def speedups(recordings, machine, **setup):
    """Of decoding, as bench gives them: geometric means, for each group of answers."""
    groups = defaultdict(list)
    for each in recordings:
        outcome = simulate(each, machine, **setup)
        names = ["greedy" if each.temperature == 0 else f"temperature {each.temperature}"]
        if (each.category, each.temperature) == ("edit", 0):
            names.append("greedy edits")
        for name in names:
            groups[name].append(outcome.plain_seconds / outcome.seconds)
    return {name: geometric_mean(ratios) for name, ratios in groups.items()}


def report(recordings):
    greedy = [each for each in recordings if each.temperature == 0]
    for name, machine in MACHINES.items():
        cells = [f"{group} {ratio:.2f}x" for group, ratio in speedups(recordings, machine).items()]
        if greedy:
            alone = speedups(greedy, machine, lookup_only=True)["greedy"]
            cells.append(f"greedy with lookup alone {alone:.2f}x")
            fixed = {k: speedups(greedy, machine, length=k)["greedy"] for k in FIXED_LENGTHS}
            ratio, length = max(zip(fixed.values(), fixed, strict=True))
            cells.append(f"greedy with the best -k, {length}: {ratio:.2f}x")
        print(f"{name:24}", "; ".join(cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).with_name("policy_recordings.jsonl")
    parser.add_argument("recordings", nargs="?", type=Path, default=default)
    parser.add_argument("--write", action="store_true", help="refit; without it, only report")
    given = parser.parse_args()
    recordings = [each for each in read_recordings(given.recordings) if len(each.answer) > 1]
    if given.write:
        write(refit(recordings))
    report(recordings)


if __name__ == "__main__":
    main()
