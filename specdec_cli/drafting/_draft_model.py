"""A draft model that shares the target's tokenizer, as a source of proposals."""

from collections.abc import Callable, Sequence

from specdec_cli.decoding._acceptance import Exact, Proposal
from specdec_cli.decoding._pausing import Pausing
from specdec_cli.drafting._draft_runner import DraftRunner


class DraftModel:
    guesses_per_call = 1
    scores_ahead = True

    def __init__(
        self,
        runner: DraftRunner,
        rule: Exact,
        target_vocabulary: int,
        context: int | None = None,
        on_outgrown: Callable[[], None] = lambda: None,
    ) -> None:
        """A draft that reads the whole text stops at `context`, the length it was trained for."""
        self._runner, self._rule, self._vocabulary = runner, rule, target_vocabulary
        self._context, self._on_outgrown = context, on_outgrown
        self._tokens: Sequence[int] = ()

    def prefill(self, prompt: Sequence[int]) -> None:
        self._runner.prefill(prompt)

    def begin_round(self, tokens: Sequence[int]) -> None:
        self._tokens = tokens
        self._runner.begin_round(tokens)

    def reaches(self, length: int) -> bool:
        if outgrown := self._context is not None and length >= self._context:
            self._on_outgrown()
        return not outgrown

    def has_scored(self, made: Sequence[int]) -> bool:
        return bool(made) and self._runner.row_after([*self._tokens, *made]) is not None

    def price(self, tokens: Sequence[int]) -> tuple[float, float]:
        return self._runner.price(tokens)

    def forget_timings(self) -> None:
        self._runner.curve.forget()

    def propose(
        self, tokens: Sequence[int], made: Sequence[int], likely: Sequence[int]
    ) -> Pausing[Proposal]:
        history = [*tokens, *made]
        while (row := self._runner.row_after(history)) is None:
            yield from self._runner.score(tokens, [*made, *likely], len(likely) + 1)
        return self._rule.propose(row[: self._vocabulary], history, len(tokens))
