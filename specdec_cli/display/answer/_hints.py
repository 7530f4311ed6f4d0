"""The one thing most worth trying, after an answer that guessing did not speed up."""

from specdec_cli.config._settings import Request
from specdec_cli.decoding._statistics import Statistics

_WORTHWHILE = 1.1
_SHORT_ANSWER = 16
_POOR_ACCEPTANCE = 0.4


def hint_for(stats: Statistics, request: Request, speedup: float | None, model: str) -> str | None:
    """The commands in the hint name `model`. Without it, they would fetch the default profile."""
    if speedup is None or speedup >= _WORTHWHILE:
        return None
    if len(stats.tokens) < _SHORT_ANSWER:
        return "The answer was too short for guessing to pay."
    if not request.uses_draft_model:
        return (
            "Lookup helps only where the answer repeats earlier text. "
            f"`specdec drafts {model}` shows whether a draft model could do more."
        )
    if request.draft_tokens != "auto":
        return f"-k {request.draft_tokens} guesses whatever that costs. Try -k auto."
    guessed = stats.by_source.get("draft")
    if guessed is None or guessed.rate is None:
        return (
            "The draft would have cost more than it saved, and was not used. "
            f"`specdec tune -m {model}` compares others."
        )
    if guessed.rate < _POOR_ACCEPTANCE:
        return (
            f"Only {guessed.rate:.0%} of the draft's guesses were right. "
            f"`specdec tune -m {model} --prompts FILE` compares drafts on texts like this."
        )
    if stats.draft_seconds > stats.verify_seconds / 2:
        return (
            f"Drafting took much of the time. `specdec tune -m {model}` looks for a cheaper draft."
        )
    return (
        "A batch costs nearly as much here as its tokens one by one. "
        f"`specdec doctor -m {model}` shows why."
    )
