"""A target's answers with a draft's guess at each token: what it takes to replay any policy."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from specdec_cli._errors import BadInput
from specdec_cli.config._settings import Request
from specdec_cli.decoding._costs import CostCurve
from specdec_cli.decoding._pausing import finish
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting._draft_model import DraftModel
from specdec_cli.drafting._draft_runner import DraftRunner
from specdec_cli.drafting._protocols import Proposer
from specdec_cli.drafting.foreign._foreign_draft import ForeignDraft
from specdec_cli.drafting.foreign._spellings import Spellings
from specdec_cli.drafting.foreign._text import DraftText
from specdec_cli.engine._engine import Engine
from specdec_cli.engine.assembly._foreign import Translator
from specdec_cli.engine.assembly._strategy import rule_for

SAME_TOKENIZER = Path(__file__).with_name("same_tokenizer.jsonl")
OTHER_TOKENIZER = Path(__file__).with_name("other_tokenizer.jsonl")
EXTRACTION_JOB = Path(__file__).with_name("extraction_job.jsonl")  # It has no draft's guesses.
_VERSION = 1
_AT_ONCE = 15  # Tokens that one call of the draft scores ahead.


@dataclass(frozen=True)
class Recording:
    category: str
    temperature: float
    prompt: list[int]
    answer: list[int]
    ends: list[int]
    # The draft's, for each token of the answer, given the true tokens before it.
    guesses: list[int]
    certainties: list[float]
    foreign: bool = False  # Whether the draft has another tokenizer.

    def as_line(self) -> str:
        return json.dumps({"version": _VERSION, **asdict(self)}, separators=(",", ":"))


def read_recordings(path: Path) -> list[Recording]:
    try:
        lines = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        if {line.pop("version") for line in lines} != {_VERSION}:
            raise ValueError("it is empty, or from another version")
        return [Recording(**line) for line in lines]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"{path} holds no recordings ({error}). Record it again.") from error


def record(engine: Engine, category: str, prompt: list[int], request: Request) -> Recording:
    """`request` needs a seed, so that the draft shares the target's noise."""
    files, ends = engine.files, engine.files.tokenizer.ends
    answer = Statistics.of(engine.generate(prompt, request)).tokens
    rule = rule_for(request, ends, answer_start=len(prompt))
    runner = DraftRunner(engine.drafts[request.draft], CostCurve(engine.costs))
    proposer: Proposer = DraftModel(runner, rule, files.tokenizer.size)
    if foreign := files.foreign_drafts.get(request.draft):
        translator = Translator(files, Spellings(files.tokenizer), foreign)
        text = DraftText(translator.draft, translator.prompt(prompt))
        proposer = ForeignDraft(runner, rule, translator.target, text, len(prompt))
    guesses, certainties = guesses_along(proposer, prompt, answer)
    tokens = list(prompt), answer, sorted(ends)
    return Recording(category, request.temperature, *tokens, guesses, certainties, bool(foreign))


def guesses_along(
    proposer: Proposer, prompt: Sequence[int], answer: Sequence[int]
) -> tuple[list[int], list[float]]:
    proposals = []
    for place in range(len(answer)):
        proposer.begin_round(tokens := [*prompt, *answer[:place]])
        proposals.append(finish(proposer.propose(tokens, [], answer[place : place + _AT_ONCE])))
    return [each.token for each in proposals], [round(each.certainty, 3) for each in proposals]
