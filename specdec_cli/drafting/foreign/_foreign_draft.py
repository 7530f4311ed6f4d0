"""The draft writes bytes in its own tokens, and the target's tokenizer cuts them into guesses."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specdec_cli.decoding._acceptance import Exact, Proposal
from specdec_cli.decoding._pausing import Pausing
from specdec_cli.decoding._row import Tokens
from specdec_cli.decoding._sampling import Logits
from specdec_cli.drafting._draft_runner import DraftRunner
from specdec_cli.drafting.foreign._spellings import Spellings
from specdec_cli.drafting.foreign._text import DraftText

_CANDIDATES = 24
_NEGLIGIBLE = 9.0  # Logits below the best one.
_ABSENT = -1e4  # A finite logit, so that there is still a choice when a mask bars all the others.
_UNUSUAL_SPELLING = 0.01  # How often the target writes two tokens where it has one for both.
_LONGEST_GUESS = 48  # Bytes.
_WORD = re.compile(rb" ?[A-Za-z]+")
_FOLLOWED_UP = 0.8  # The policy asks for more after guesses that are this certain.
_DOUBTFUL = 0.4
_USUAL_STEPS = 1.2  # For each guess that takes any.
_STEPS_MEMORY = 0.8


class _Candidate(NamedTuple):
    probability: float
    token: int  # The draft's.
    adds: bytes


class ForeignDraft:
    """Its proposals are tokens of the target, and never carry a distribution."""

    guesses_per_call = 1
    scores_ahead = True

    def __init__(
        self, runner: DraftRunner, rule: Exact, target: Spellings, text: DraftText, start: int
    ) -> None:
        """`text` holds the draft's own prompt. The target's prompt has `start` tokens."""
        self._runner, self._rule, self._target, self._text = runner, rule, target, text
        self._draft = text.spellings
        self._tokens: Sequence[int] = ()
        self._length = start  # How many of the target's tokens are final.
        self._made: list[int] = []  # The guesses after those that the text holds.
        self._final = self._known = 0  # The text's offsets after the former, and after the latter.
        self._proposal: Proposal | None = None  # For what follows `_made`.
        self._chances: list[tuple[int, float]] = []  # Of each choice, by the offset it decides.
        self._called = False  # In this round.
        self._steps = _USUAL_STEPS  # How many calls a guess has taken of late.
        self._projected = np.full(len(target.of), _ABSENT, np.float32)

    def prefill(self, prompt: Sequence[int]) -> None:
        self._runner.prefill(self._text.tokens[: self._text.prompt_length])

    def begin_round(self, tokens: Sequence[int]) -> None:
        self._follow(tokens[self._length :])
        self._tokens, self._length, self._final, self._made = tokens, len(tokens), self._known, []
        self._chances = [each for each in self._chances if each[0] >= self._final]
        self._runner.begin_round(self._final_tokens())
        self._called = False

    def reaches(self, length: int) -> bool:
        return True

    def has_scored(self, made: Sequence[int]) -> bool:
        return self._called and self._from_known_rows(made) is not None

    def price(self, tokens: Sequence[int]) -> tuple[float, float]:
        """A guess takes several steps in a text for which the draft has only short tokens."""
        step, catching_up = self._runner.price(self._final_tokens())
        return step * self._steps, catching_up

    def forget_timings(self) -> None:
        self._runner.curve.forget()
        self._steps = _USUAL_STEPS

    def propose(
        self, tokens: Sequence[int], made: Sequence[int], likely: Sequence[int]
    ) -> Pausing[Proposal]:
        text, steps, self._called = self._text, 0, True
        while (proposal := self._from_known_rows(made)) is None:
            hint, written = self._target.join(likely), text.since(self._known)
            ahead = self._draft.split(hint[len(written) :]) if hint.startswith(written) else []
            final = self._final_tokens()
            count = len(text.tokens) + len(ahead) - text.settled + 1
            yield from self._runner.score(final, [*text.tokens[len(final) :], *ahead], count)
            steps += 1
        if steps:
            self._steps += (1 - _STEPS_MEMORY) * (steps - self._steps)
        return proposal

    def _final_tokens(self) -> list[int]:
        return self._text.tokens[: self._text.tokens_before(self._final)]

    def _follow(self, made: Sequence[int]) -> None:
        """Bring the text in line with the target's tokens `made`, which follow the final ones."""
        made = list(made)
        if made == self._made:
            return
        spelled = self._target.join(made)
        self._known = self._final + len(spelled)
        proposed = self._proposal and made == [*self._made, self._proposal.token]
        if not (proposed and self._text.since(self._final).startswith(spelled)):
            self._text.write(self._final, spelled)
            self._chances = []
        self._made, self._proposal = made, None

    def _from_known_rows(self, made: Sequence[int]) -> Proposal | None:
        """The proposal that follows `made`, or None if that takes another call."""
        self._follow(made)
        text = self._text
        while self._proposal is None:
            written = text.since(self._known)
            if written and not self._may_grow(written):
                self._conclude(self._first_token(written))
            elif (row := self._runner.row_after(text.tokens[: text.settled])) is None:
                if not self._spares_lookahead(written):
                    return None
                self._conclude(self._first_token(written))
            elif text.settled < len(text.tokens):
                self._lengthen_last_token(row)
            else:
                candidates = self._candidates(row, None, written)
                self._choose(candidates, written, row[candidates[0].token])
        return self._proposal

    def _may_grow(self, written: bytes) -> bool:
        """Whether more bytes could change the target's first token for these."""
        too_long = len(written) > _LONGEST_GUESS
        return not too_long and self._target.may_grow(written, self._last_tokens())

    def _spares_lookahead(self, written: bytes) -> bool:
        """Whether to guess without another step, which would show if the token goes on.

        A word seldom does, so there the step pays only if the next guess needs it too. And a guess
        that is already doubtful is not worth finishing.
        """
        is_word = written in self._target.token_of and _WORD.fullmatch(written)
        certainty = math.prod(chance for _, chance in self._chances)
        return bool(written) and certainty < (_FOLLOWED_UP if is_word else _DOUBTFUL)

    def _lengthen_last_token(self, row: Logits) -> None:
        """The known text may end within one of the draft's tokens. The draft says if it does."""
        text = self._text
        longer = self._draft.longer_than(text.unsettled())
        candidates = self._candidates(row, np.append(longer, text.tokens[text.settled]), b"")
        if (best := candidates[0]).adds and best.probability > 0.5:
            self._choose([each for each in candidates if each.adds], b"", row[best.token])
        else:
            text.keep_unsettled()

    def _candidates(self, row: Logits, among: Tokens | None, written: bytes) -> list[_Candidate]:
        """The draft's next tokens, likeliest first, given where the target's last token ended."""
        logits = row if among is None else row[among]
        best = logits.max()
        places = np.flatnonzero(logits >= best - _NEGLIGIBLE)
        weights = np.exp(logits[places] - best)
        total = float(weights.sum())
        if len(places) > _CANDIDATES:
            likeliest = np.argpartition(weights, -_CANDIDATES)[-_CANDIDATES:]
            places, weights = places[likeliest], weights[likeliest]
        tokens = places if among is None else among[places]
        target, skipped, found = self._target, len(self._text.unsettled()), []
        last = b"" if written else target.join(self._last_tokens()[-1:])
        for token, weight in zip(tokens.tolist(), weights.tolist(), strict=True):
            adds = b"" if token in self._draft.ends else self._draft.of[token][skipped:]
            if last and adds and last + target.of[target.first(adds)] in target.token_of:
                total -= weight * (1 - _UNUSUAL_SPELLING)
                weight *= _UNUSUAL_SPELLING
            found.append((weight, token, adds))
        found.sort(reverse=True)
        return [_Candidate(weight / total, token, adds) for weight, token, adds in found]

    def _choose(self, candidates: list[_Candidate], written: bytes, level: float) -> None:
        """Let the target's tokens that the candidates lead to compete, under the target's rule.

        So the draft shares the target's noise, filters, penalties and grammar. `level` is a
        logit of the draft's, since a repeat penalty scales logits.
        """
        target, last, groups = self._target, self._last_tokens(), defaultdict(list)
        for each in candidates:
            text = written + each.adds
            groups[target.first_after(last, text) if text else target.end].append(each)
        shares = {token: sum(each[0] for each in group) for token, group in groups.items()}
        self._projected[list(shares)] = np.log(list(shares.values())) + level
        history = [*self._tokens, *self._made]
        winner, certainty, _ = self._rule.propose(self._projected, history, self._length)
        self._projected[list(shares)] = _ABSENT
        self._chances.append((self._known, certainty * sum(shares.values())))
        best, length = next(iter(groups[winner]), None), len(target.of[winner])
        if best is None or not best.adds:
            self._conclude(winner)
        elif length <= len(written) and not self._may_grow(written + best.adds):
            self._conclude(winner)  # The next guess chooses among the same logits.
        else:
            self._text.extend(best.token)
            self._chances.append((self._known + length, best.probability / shares[winner]))

    def _first_token(self, written: bytes) -> int:
        return self._target.first_after(self._last_tokens(), written)

    def _last_tokens(self) -> list[int]:
        """Enough of the target's to hold the start of a character that they leave unfinished."""
        return [*self._tokens[-3:], *self._made[-3:]][-3:]

    def _conclude(self, token: int) -> None:
        decided = range(self._known, self._known + max(len(self._target.of[token]), 1))
        self._proposal = Proposal(token, math.prod(p for at, p in self._chances if at in decided))
