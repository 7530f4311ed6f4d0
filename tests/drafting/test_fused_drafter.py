"""How the draft model's proposal and lookup's match combine into one guess."""

from specdec_cli.decoding._acceptance import Exact, Proposal
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.drafting._lookup_drafter import Continuation, LookupDrafter
from tests.support.table_models import TableModel, model_drafter, random_table

PROPOSED, OTHER = 1, 2


def fused(certainty, looked_up=(), length=0):
    model = TableModel(random_table(1, size=60, spread=8))
    drafter = model_drafter(model, Exact(Sampler(temperature=1, seed=1)), LookupDrafter())
    free = Continuation(list(looked_up), [0.5] * len(looked_up), length)
    return drafter._fuse(Proposal(PROPOSED, certainty), free)


def test_lookup_raises_confidence_when_it_agrees_and_lowers_it_when_not():
    guesses = [fused(0.6, [OTHER], 3), fused(0.6), fused(0.6, [PROPOSED], 3)]
    assert {guess.token for guess in guesses} == {PROPOSED}
    against, alone, backed = (guess.confidence for guess in guesses)
    assert against < alone < backed


def test_a_long_match_overrules_only_a_doubtful_draft():
    doubtful, sure = fused(0.15, [OTHER], 30), fused(0.95, [OTHER], 30)
    assert (doubtful.token, doubtful.source) == (OTHER, "lookup")
    assert (sure.token, sure.source) == (PROPOSED, "draft")
