"""One answer as it is written: its rounds, its content apart from its thoughts, and its totals."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from threading import Event
from typing import Any

from specdec_cli.chat._answer import Part
from specdec_cli.chat._messages import Message
from specdec_cli.config._settings import Request
from specdec_cli.decoding._logprobs import Logprobs
from specdec_cli.decoding._records import Round
from specdec_cli.decoding._speedup import estimated_speedup
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._submission import Submission
from specdec_cli.engine.assembly._prediction import searched_part
from specdec_cli.engine.assembly._strategy import seed_of


@dataclass(frozen=True)
class Step:
    round: Round
    parts: list[list[Part]]  # For each of the round's tokens, what it released.


class Generation:
    def __init__(
        self,
        engine: Engine,
        prompt: list[int],
        request: Request,
        prediction: str = "",
        messages: Sequence[Message] = (),
    ) -> None:
        """`messages` are those behind `prompt`: the answer may continue the last."""
        self.engine, self.prompt = engine, prompt
        request = engine.models.settled(request)
        self.request = request.changed(seed=seed_of(request))
        self.answer = engine.files.dialogue.reader(prompt, request, messages)
        self._messages = messages
        self.stats = Statistics()
        self.rounds: list[Round] = []
        self.reasoning_tokens = 0  # Without the markers around the thought.
        self._undecided = 0  # The last tokens, whose text the reader still holds back.
        self._prediction = ""
        if prediction and request.speculates and request.lookup:
            longest = min(request.max_tokens, engine.files.context_limit)
            self._prediction = searched_part(prediction, longest, engine.files.reporter)

    def steps(self, cancel: Event | None = None) -> Generator[Step, None, None]:
        """Raises `Cancelled` soon after `cancel` is set; `answer` and `stats` stay readable."""
        with closing(self), closing(self.engine.run(self.submission(cancel))) as rounds:
            yield from map(self.take, rounds)

    def submission(self, cancel: Event | None = None, *, reuse: bool = True) -> Submission:
        predicted = self.engine.files.tokenizer.encode(self._prediction, special=False)
        return Submission(
            self.prompt, self.request, predicted, cancel or Event(), reuse, self._messages
        )

    def take(self, finished: Round) -> Step:
        self.stats.add(finished)
        self.rounds.append(_without_distributions(finished))
        parts = [self.answer.push(text) for text in finished.texts]
        if finished.finish_reason:
            parts[-1] += self.answer.finish(cut_off=finished.finish_reason != "eos")
        self._count_reasoning(finished, parts)
        return Step(finished, parts)

    def close(self) -> None:
        """Release the text that is held back, if the answer was cut short."""
        if not self.stats.finish_reason:
            self.answer.finish(cut_off=True)

    @property
    def estimated_speedup(self) -> float | None:
        if not self.request.speculates:
            return None
        return estimated_speedup(self.engine.costs, self.rounds)

    def logprob_entry(self, logprobs: Logprobs) -> dict[str, Any]:
        """Return one token's logprobs as OpenAI writes them. An end token adds no bytes."""
        tokenizer = self.engine.files.tokenizer

        def entry(token: int, logprob: float) -> dict[str, Any]:
            data = b"" if token in tokenizer.ends else tokenizer.spelling(token)
            return {"token": tokenizer.label(token), "logprob": logprob, "bytes": list(data)}

        top = [entry(*each) for each in logprobs.top]
        return entry(logprobs.token, logprobs.logprob) | {"top_logprobs": top}

    def _count_reasoning(self, finished: Round, parts: list[list[Part]]) -> None:
        for text, released in zip(finished.texts, parts, strict=True):
            if any(part.kind == "reasoning" for part in released):
                # Padding or a marker may release what was held, and is no thought itself.
                is_padding = text.lstrip("\N{REPLACEMENT CHARACTER}") == "\n"
                is_thought = released[-1].kind == "reasoning" and not is_padding
                self.reasoning_tokens += self._undecided + is_thought
                self._undecided = int(not is_thought)
            else:
                self._undecided = 0 if released else self._undecided + 1


def _without_distributions(finished: Round) -> Round:
    """Each is as large as the vocabulary."""
    if all(guess.drawn_from is None for guess in finished.guesses):
        return finished
    guesses = tuple(replace(guess, drawn_from=None) for guess in finished.guesses)
    rejection = finished.rejection and replace(finished.rejection, guess=guesses[finished.accepted])
    return replace(finished, guesses=guesses, rejection=rejection)
