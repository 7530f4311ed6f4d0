"""llguidance's matcher, moved forward and back to whichever history is asked about."""

from collections.abc import Sequence

import llguidance
import numpy as np

from specdec_cli._errors import BadInput
from specdec_cli.decoding._masks import Forced
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.decoding._sampling import Logits
from specdec_cli.grammar._vocabulary import Vocabulary, tokenizer_for

# For each byte of a bit mask, the ceilings of its eight logits.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_CEILINGS = np.where(_BITS, np.inf, -np.inf).astype(np.float32)
# A recursive GBNF grammar parses each character of each token, which the default would not allow.
_LIMITS = llguidance.LLParserLimits(step_max_items=10**7, verbose_errors=False)


class Matcher:
    """The target and the drafters each have their own.

    So the target's sees the very calls of plain decoding, and no guess can use up its limits.
    """

    def __init__(
        self, vocabulary: Vocabulary, matcher: llguidance.LLMatcher, start: int, *, strict: bool
    ) -> None:
        self._vocabulary = vocabulary
        self._matcher = matcher
        self._start = start  # Where the answer begins in a history.
        self._strict = strict
        self._consumed: list[int] = []

    @classmethod
    def compile(cls, vocabulary: Vocabulary, grammar: str, start: int) -> "Matcher":
        if not vocabulary.ends:
            raise BadInput(
                "The target has no token that ends an answer, so a constrained answer could "
                "never be complete. Use another model."
            )
        tokenizer = tokenizer_for(vocabulary)
        matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0, limits=_LIMITS)
        if matcher.is_error():
            cause = matcher.get_error().splitlines()[0]
            raise BadInput(f"The constraint does not suit the target's tokens: {cause}")
        return cls(vocabulary, matcher, start, strict=True)

    def for_drafting(self) -> "Matcher":
        """A copy of this unused matcher. Where it cannot follow a history, it masks nothing."""
        return Matcher(self._vocabulary, self._matcher.deep_copy(), self._start, strict=False)

    def mask(self, logits: Logits, history: Sequence[int]) -> Logits:
        matcher = self._matcher
        bits = matcher.compute_bitmask() if self._seek(history) else b""
        if not bits or matcher.is_error() or (matcher.is_stopped() and not matcher.is_accepting()):
            if self._strict:
                raise self._dead_end()
            return logits
        ceilings = _CEILINGS.take(np.frombuffer(bits, np.uint8), axis=0).ravel()[: len(logits)]
        masked: Logits = np.minimum(logits, ceilings)
        if masked.max() > -np.inf:
            return masked
        # Every allowed token is suppressed, or unknown to this draft.
        return np.minimum(ceilings, np.float32(0)) if ceilings.max() > 0 else logits

    def admits(self, history: Sequence[int], token: int) -> bool:
        if not self._seek(history):
            return False
        if token in self._vocabulary.ends:
            return self._matcher.is_accepting()
        return self._matcher.validate_tokens([token]) == 1

    def is_over(self, history: Sequence[int]) -> bool:
        return self._seek(history) and self._matcher.is_stopped()

    def forced(self, history: Sequence[int]) -> Forced | None:
        if not self._seek(history) or self._matcher.is_stopped():
            return None
        if tokens := self._matcher.compute_ff_tokens():
            return Forced(tokens[0], certain=True)
        text = self._matcher.compute_ff_bytes()
        tokens = tokenizer_for(self._vocabulary).tokenize_bytes(text) if text else []
        return Forced(tokens[0], certain=False) if tokens else None

    def _seek(self, history: Sequence[int]) -> bool:
        answer, consumed = list(history[self._start :]), self._consumed
        if (shared := shared_length(answer, consumed)) < len(consumed):
            self._matcher.rollback(len(consumed) - shared)
            del consumed[shared:]
        if new := answer[len(consumed) :]:
            consumed += new[: self._matcher.try_consume_tokens(new)]
        return len(consumed) == len(answer) and not self._matcher.is_error()

    def _dead_end(self) -> BadInput:
        cause = self._matcher.get_error().partition("\n")[0] or "no token can follow"
        return BadInput(
            f"The constraint cannot be followed after {len(self._consumed)} tokens of the answer: "
            f"{cause}. Simplify it, and see that each of its rules can come to an end."
        )
