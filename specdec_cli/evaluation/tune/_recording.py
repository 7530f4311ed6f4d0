"""A target's answers with a draft's guess at each token: what it takes to replay any policy."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from specdec_cli._errors import BadInput
from specdec_cli.config._settings import Request
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._strategy import rule_for

_VERSION = 1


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
    tokenizer = engine.files.tokenizer
    rule = rule_for(request, tokenizer.ends, answer_start=len(prompt))
    answer = Statistics.of(engine.generate(prompt, request)).tokens
    rows = engine.drafts[request.draft].score(prompt, answer[:-1], len(answer))
    proposals = [
        rule.propose(row[: tokenizer.size], [*prompt, *answer[:place]], len(prompt))
        for place, row in enumerate(rows)
    ]
    return Recording(
        category,
        request.temperature,
        list(prompt),
        answer,
        sorted(tokenizer.ends),
        [each.token for each in proposals],
        [round(each.certainty, 3) for each in proposals],
    )
