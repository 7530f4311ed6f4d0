"""What `verify` found."""

from collections.abc import Sequence

from specdec_cli.display._console import stdout_console
from specdec_cli.display._tables import table
from specdec_cli.evaluation._verification import Check

_CAUSES = {
    "numerics": "The logits differed by {difference:.3g}, so the cause is numerics: "
    "llama.cpp computes them differently at another batch size.",
    "rule": "The logits were equal. This acceptance rule may change the text; `exact` does not.",
    "bug": "The logits were equal, so this is a bug in specdec. Please report it.",
}


def print_verification(alone: Sequence[Check], batched: Sequence[Check], seed: int | None) -> None:
    comparisons = [*alone, *batched]
    rows = (
        (
            each.prompt,
            f"temperature {each.temperature:g}" if each.temperature else "greedy",
            "alone" if index < len(alone) else "in a batch",
            each.draft_tokens,
            each.tokens,
            each.context,
            f"{each.max_logit_difference:.3g}",
            "NO" if each.mismatch else "yes",
        )
        for index, each in enumerate(comparisons)
    )
    headings = ("Prompt", "Sampling", "Ran", "-k", "Tokens", "Context", "Logit gap", "Same")
    console = stdout_console()
    console.print(table(headings, rows, text_columns=3))
    verdict = "Different" if any(each.mismatch for each in comparisons) else "Identical"
    console.print(
        f"\n{verdict}: {sum(each.tokens for each in comparisons)} tokens compared, largest logit "
        f"difference {max(each.max_logit_difference for each in comparisons):.3g} (seed {seed})."
    )


def failure_text(comparisons: Sequence[Check], bit_exact: bool) -> str | None:
    for each in comparisons:
        if found := each.mismatch:
            return (
                f"Prompt {each.prompt}, temperature {each.temperature:g}, -k {each.draft_tokens}: "
                f"the outputs part at position {found.position}.\n"
                f"Plain decoding gave {found.plain_text!r} ({found.plain_token}), speculation "
                f"{found.speculative_text!r} ({found.speculative_token}); "
                f"the margin was {found.margin:.3g}.\n"
                + _CAUSES[found.cause].format(difference=found.logit_difference)
            )
    difference = max(each.max_logit_difference for each in comparisons)
    if bit_exact and difference:
        return (
            f"The tokens matched, but logits differed by {difference:.3g} in a configuration "
            "that the probe took for exact. Another prompt may differ. Please report it."
        )
    return None
