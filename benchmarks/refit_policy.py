"""Replays recorded answers under the drafting policy, on several simulated machines."""

import argparse
import re
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

from policy.machines import MACHINES
from policy.odds_fit import fitted_odds, log_loss
from policy.recording import SAME_TOKENIZER, read_recordings
from policy.simulation import gain_from_earlier_answers, simulate

from specdec_cli.drafting import _constants

FIXED_LENGTHS = (1, 2, 3, 4, 5, 7)
# The values of drafting/_constants.py that take a rule away.
WITHOUT = {
    "recent speed and chances": {
        "PRIOR_WEIGHT": 1e9,
        "SPEED_MEMORY": 1,
        "CHANCE_MEMORY": 1,
    },
    "shifting the odds": {"BELIEF_IN_SHIFT": {0.0: 1.0}},
    "scoring lookup's guesses ahead": {"MOST_SCORED": 0},
    "the draft as lookup's second opinion": {"WHERE_LOOKUP_FAILS": 0},
    "lookup overruling the draft": {"OVERRULING_ODDS": (-99, 0, 0)},
    "waiting to catch up": {"CATCH_UP_SHARE": 0},
    "the limit on misses": {"FIRST_MISSES": 10**9, "MOST_MISSES": 10**9},
    "retries": {"MISS_PATIENCE": 10**9},
}


def overall(recordings):
    """The speed-up on all machines. The draft's prefill before the first token counts too."""
    outcomes = (simulate(each, machine) for machine in MACHINES.values() for each in recordings)
    return geometric_mean(each.plain_seconds / (each.delay + each.seconds) for each in outcomes)


def compare(recordings, variants):
    usual = overall(recordings)
    for name, values in variants.items():
        with mock.patch.multiple(_constants, **values):
            print(f"{name}: {overall(recordings) / usual - 1:+.1%} speed", flush=True)


def try_refit(recordings):
    """Fit on every other answer, and score the fit on the rest."""
    values, unseen = fitted_odds(recordings[::2]), recordings[1::2]
    shipped = log_loss(unseen, vars(_constants))
    print(f"Log loss: {shipped:.3f} as shipped, and {log_loss(unseen, values):.3f} with {values}")
    compare(unseen, {"With those odds": values})


def write(values):
    path = Path(_constants.__file__)
    text = path.read_text()
    for name, value in values.items():
        text = re.sub(rf"^{name} = (\(.*?\)|\S+)", f"{name} = {value}", text, flags=re.MULTILINE)
    path.write_text(text)
    vars(_constants).update(values)


def speedups(recordings, machine, **setup):
    """Of decoding, as bench gives them: geometric means, for each temperature."""
    groups = defaultdict(list)
    for each in recordings:
        outcome = simulate(each, machine, **setup)
        name = "greedy" if each.temperature == 0 else f"temperature {each.temperature}"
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
    parser.add_argument("recordings", nargs="?", type=Path, default=SAME_TOKENIZER)
    job = parser.add_mutually_exclusive_group()
    job.add_argument("--ablate", action="store_true", help="take each rule away in turn")
    job.add_argument("--try", action="store_true", help="see whether a refit would gain anything")
    job.add_argument("--earlier", action="store_true", help="what earlier answers add to lookup")
    job.add_argument("--write", action="store_true", help="refit the odds before the replay")
    given = parser.parse_args()
    recordings = [each for each in read_recordings(given.recordings) if len(each.answer) > 1]
    if given.ablate:
        compare(recordings, {f"Without {rule}": values for rule, values in WITHOUT.items()})
    elif given.earlier:
        greedy = [each for each in recordings if each.temperature == 0]
        for name, machine in MACHINES.items():
            print(f"{name:24} {gain_from_earlier_answers(greedy, machine):.3f}x")
    elif vars(given)["try"]:
        try_refit(recordings)
    else:
        if given.write:
            write(fitted_odds(recordings))
        report(recordings)


if __name__ == "__main__":
    main()
