"""What is done to the logits before sampling: bias, suppression, grammar and thinking budget."""

from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from specdec_cli._errors import BadInput
from specdec_cli.chat._thoughts import THINK
from specdec_cli.config._settings import Request
from specdec_cli.decoding._masks import Constraint, Mask, mask_of
from specdec_cli.decoding._thought_budget import ThoughtBudget, ThoughtForm
from specdec_cli.engine.assembly._constraints import matcher_for
from specdec_cli.engine.loading._files import ModelFiles


class Masks(NamedTuple):
    target: Mask
    draft: Mask
    guide: Constraint | None  # The drafters' own copy of the constraint behind the masks.


def masks_for(files: ModelFiles, prompt: Sequence[int], request: Request) -> Masks:
    check_logit_bias(files, request)
    matcher = matcher_for(files, prompt, request)
    constraint: Constraint | None = matcher
    guide: Constraint | None = matcher.for_drafting() if matcher and request.speculates else None
    if (budget := request.reasoning_budget) is not None:
        form = _thought_form(files, prompt)
        constraint = ThoughtBudget(form, budget, len(prompt), constraint)
        guide = ThoughtBudget(form, budget, len(prompt), guide) if request.speculates else None
    suppressed, bias = _suppressed_by(files), request.logit_bias
    return Masks(mask_of(suppressed, constraint, bias), mask_of(suppressed, guide, bias), guide)


def check_logit_bias(files: ModelFiles, request: Request) -> None:
    if (token := max(request.logit_bias, default=0)) >= files.tokenizer.size:
        raise BadInput(
            f"The logit bias names token {token}, and this model's ids end at "
            f"{files.tokenizer.size - 1}. Take the ids from the model's own tokenizer."
        )


def _suppressed_by(files: ModelFiles) -> list[int]:
    """Return the tokens that the target's GGUF says must never be picked."""
    # llama.cpp has refused the file if these are not integers.
    listed = files.target.metadata.get("tokenizer.ggml.suppress_tokens", ())
    return [token for token in listed if 0 <= token < files.tokenizer.size]


def _thought_form(files: ModelFiles, prompt: Sequence[int]) -> ThoughtForm:
    # A tuned model may write the commonest markers though its template knows of none.
    markers = files.dialogue.thought_markers(prompt) or THINK

    def tokens(text: str) -> tuple[int, ...]:
        # After a first piece, SentencePiece puts no space before the text.
        return tuple(files.tokenizer.encode("", text, special=True)) if text else ()

    opening, closing = tokens(markers.open), tokens(markers.close)
    # Where thought and content have headers that begin alike, the first difference is barred.
    if shared := sum(takewhile(bool, map(eq, opening, tokens(markers.before_content)))):
        opening = opening[: shared + 1]
    return ThoughtForm(
        files.tokenizer.spelling,
        open=b"" if markers.opened else markers.open.lstrip().encode(),
        close=markers.close.encode(),
        padding_tokens=tokens(markers.padding),
        close_tokens=closing,
        barred=(opening, closing) if len(closing) == 1 else (opening,),
    )
