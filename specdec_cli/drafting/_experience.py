"""What the policy has learned about one target and drafter. It outlives a request."""

from dataclasses import dataclass, field

from specdec_cli.decoding._costs import CostCurve
from specdec_cli.drafting._draft_trust import DraftTrust
from specdec_cli.drafting._earlier_answers import EarlierAnswers
from specdec_cli.drafting._odds import Trust


@dataclass
class Experience:
    target_curve: CostCurve
    draft_curve: CostCurve | None = None
    draft_trust: DraftTrust = field(default_factory=DraftTrust)
    lookup_trust: Trust = field(default_factory=Trust)
    earlier_answers: EarlierAnswers = field(default_factory=EarlierAnswers)

    def __post_init__(self) -> None:
        if self.draft_curve:
            self.draft_curve.beside = self.target_curve
