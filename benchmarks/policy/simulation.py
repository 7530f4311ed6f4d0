"""Runs a policy over a recording, on a simulated machine. No model is loaded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from specdec_cli.decoding import _sequence
from specdec_cli.decoding._acceptance import Exact, Judgement, Proposal
from specdec_cli.decoding._costs import CostCurve, Costs
from specdec_cli.decoding._pausing import finish
from specdec_cli.decoding._protocols import Policy
from specdec_cli.decoding._records import Guess, Round
from specdec_cli.decoding._sampling import Logits, Sampler
from specdec_cli.decoding._stop_conditions import StopConditions
from specdec_cli.drafting._draft_model import DraftModel
from specdec_cli.drafting._draft_runner import DraftRunner
from specdec_cli.drafting._earlier_answers import EarlierAnswers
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
    recording: Recording,
    machine: Machine,
    length: int | None = None,
    *,
    lookup_only: bool = False,
    earlier: EarlierAnswers | None = None,
) -> Outcome:
    """With `length` guesses a round, or else as `-k auto` would choose."""
    prompt, text = recording.prompt, recording.prompt + recording.answer
    model, curve = _TimedModel(machine.draft), CostCurve(machine.target)
    excerpt = Excerpt(affordable_tail(machine.target, machine.draft), context=8192)
    excerpt.begin(prompt, lambda tokens: 0)
    runner = DraftRunner(model, CostCurve(machine.draft), excerpt, clock=lambda: model.now)
    lookup = LookupDrafter(earlier=earlier)
    draft = DraftModel(runner, _RecordedRule(recording, model), 1)
    drafter = lookup if lookup_only else FusedDrafter(draft, lookup)
    policy: Policy = CostAware(drafter, CostCurve(machine.target), recording.ends)
    if length:
        policy = FixedLength(drafter, length)
    # The policy must not know where the answer ends, unless the token limit ended it.
    limit = len(recording.answer) + (1024 if text[-1] in recording.ends else 0)
    stopping = StopConditions(lambda token: b"", recording.ends, (), limit, 2**31)
    sequence = _sequence.Sequence(prompt, policy, _RecordedTarget(text), stopping, explain=False)
    rounds = [sequence.begin(_NO_LOGITS, curve.prefill_seconds(len(prompt)))]
    delay = model.now
    while not rounds[-1].finish_reason:
        began = model.now
        size = len(finish(sequence.propose())) + 1
        drafting, verifying = model.now - began, curve.seconds(size, len(sequence.tokens))
        model.now += verifying
        rounds.append(sequence.accept([_NO_LOGITS] * size, drafting, verifying))
    plain = sum(curve.seconds(1, at) for at in range(len(prompt) + 1, len(text)))
    return Outcome(rounds[1:], delay, model.now - delay, plain)


def gain_from_earlier_answers(recordings: Sequence[Recording], machine: Machine) -> float:
    """The speed of lookup that draws on the recordings before each, over that of lookup alone."""
    with_them, without = (
        sum(simulate(each, machine, lookup_only=True, earlier=kept).seconds for each in recordings)
        for kept in (EarlierAnswers(), None)
    )
    return without / with_them


class _RecordedTarget(Exact):
    def __init__(self, text: Sequence[int]) -> None:
        super().__init__(Sampler())
        self._text = text

    def judge(self, logits: Logits, history: Sequence[int], guess: Guess | None) -> Judgement:
        return Judgement(self._text[len(history)])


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
