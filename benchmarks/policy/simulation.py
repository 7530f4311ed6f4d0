"""Runs a policy over a recording, on a simulated machine. No model is loaded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from specdec_cli.decoding._acceptance import Exact, Proposal
from specdec_cli.decoding._costs import CostCurve, Costs
from specdec_cli.decoding._pausing import finish
from specdec_cli.decoding._protocols import Policy
from specdec_cli.decoding._records import Rejection, Round
from specdec_cli.decoding._sampling import Logits, Sampler
from specdec_cli.drafting._draft_model import DraftModel
from specdec_cli.drafting._draft_runner import DraftRunner
from specdec_cli.drafting._excerpt import Excerpt, affordable_tail
from specdec_cli.drafting._fused_drafter import FusedDrafter
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import CostAware, FixedLength

from .machines import Machine
from .recording import Recording

_NO_LOGITS = np.zeros(1, np.float32)


@dataclass(frozen=True)
class Outcome:
    rounds: list[Round]  # After the first token.
    delay: float  # Seconds that the draft added to the first token.
    seconds: float  # From there on.
    plain_seconds: float


def simulate(
    recording: Recording, machine: Machine, length: int | None = None, *, lookup_only: bool = False
) -> Outcome:
    """With `length` guesses a round, or else as `-k auto` would choose."""
    model, curve = _TimedModel(machine.draft), CostCurve(machine.target)
    excerpt = Excerpt(affordable_tail(machine.target, machine.draft), context=8192)
    excerpt.begin(recording.prompt, lambda tokens: 0)
    runner = DraftRunner(model, CostCurve(machine.draft), excerpt, clock=lambda: model.now)
    draft = DraftModel(runner, _RecordedRule(recording, model), 1)
    drafter = LookupDrafter() if lookup_only else FusedDrafter(draft, LookupDrafter())
    policy: Policy = CostAware(drafter, CostCurve(machine.target), recording.ends)
    if length:
        policy = FixedLength(drafter, length)
    text, start = recording.prompt + recording.answer, len(recording.prompt) + 1
    # The policy must not know where the answer ends, unless the token limit ended it.
    limit = len(text) + (1024 if text[-1] in recording.ends else 0)
    policy.prepare(recording.prompt, limit - start, curve.prefill_seconds(start - 1))
    delay, position, rounds = model.now, start, list[Round]()
    while position < len(text):
        began = model.now
        guesses = finish(policy.draft(text[:position], limit - position - 1))
        kept = 0
        while kept < min(len(guesses), len(text) - position - 1):
            if guesses[kept].token != text[position + kept]:
                break
            kept += 1
        drafting, verifying = model.now - began, curve.seconds(len(guesses) + 1, position)
        model.now += verifying
        finished = Round(
            index=len(rounds) + 1,
            position=position,
            tokens=tuple(text[position : position + kept + 1]),
            texts=(),
            guesses=tuple(guesses),
            accepted=kept,
            rejection=Rejection(guesses[kept], text[position + kept]) if guesses[kept:] else None,
            given_up=(),
            draft_seconds=drafting,
            verify_seconds=verifying,
            elapsed=model.now,
            finish_reason=None,
        )
        policy.observe(finished)
        rounds.append(finished)
        position += kept + 1
    plain = sum(curve.seconds(1, at) for at in range(start, len(text)))
    return Outcome(rounds, delay, model.now - delay, plain)


class _TimedModel:
    """Computes nothing, and charges for the tokens that a real cache would not hold."""

    def __init__(self, costs: Costs) -> None:
        self.now = 0.0
        self.held: list[int] = []
        self.guesses: Sequence[int] = ()
        self._curve = CostCurve(costs)

    def start(self, prompt: Sequence[int]) -> tuple[Logits, float]:
        self.held, seconds = list(prompt), self._curve.prefill_seconds(len(prompt))
        self.now += seconds
        return _NO_LOGITS, seconds

    def score(self, tokens: Sequence[int], guesses: Sequence[int], count: int) -> Iterator[Logits]:
        sequence = [*tokens, *guesses]
        kept = min(len(self.held), len(sequence) - count)
        while self.held[:kept] != sequence[:kept]:
            kept -= 1
        self.held, self.guesses = sequence, guesses
        self.now += self._curve.seconds(len(sequence) - kept, len(tokens))
        return iter([_NO_LOGITS] * count)


class _RecordedRule(Exact):
    """After a wrong guess nothing was recorded. There the draft is as sure as on the true text,
    and follows lookup where that is likely, so that it does not give the wrong guess away."""

    def __init__(self, recording: Recording, model: _TimedModel) -> None:
        super().__init__(Sampler())
        self._recording, self._model = recording, model

    def propose(self, logits: Logits, history: Sequence[int], round_start: int) -> Proposal:
        recording, skipped = self._recording, len(self._recording.prompt)
        place = min(len(history) - skipped, len(recording.answer) - 1)
        astray = history[round_start:] != recording.answer[round_start - skipped : place]
        ahead = self._model.guesses[len(history) - round_start :]
        token = ahead[0] if astray and ahead else recording.guesses[place]
        return Proposal(token, recording.certainties[place])
