"""What the policy has learned about one target and drafter. It outlives a request."""

from dataclasses import dataclass, field

from specdec_cli.decoding._costs import CostCurve
from specdec_cli.drafting._odds import Trust


@dataclass
class Experience:
    target_curve: CostCurve
    draft_curve: CostCurve | None = None
    draft_trust: Trust = field(default_factory=Trust)
    lookup_trust: Trust = field(default_factory=Trust)
