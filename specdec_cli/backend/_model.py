"""Logits for the end of a token sequence. Rollback, padding and splitting hide here."""

import time
from collections.abc import Iterator, Sequence

from specdec_cli._errors import EnvironmentFailure
from specdec_cli._reporter import Advance
from specdec_cli.backend._context import CHUNK, Context, State
from specdec_cli.backend._kernels import WIDEST_NATIVE_CALL
from specdec_cli.decoding._sampling import Logits


class LlamaModel:
    """With `exact_widths`, every call after the prompt has one of those widths."""

    def __init__(self, context: Context, exact_widths: Sequence[int] | None = None) -> None:
        self.context = context
        self.exact_widths = exact_widths
        self._held: list[int] = []
        self._prompt: tuple[list[int], Logits, float] | None = None
        # A recurrent state cannot be trimmed, so it is saved: by length, at the prompt's end
        # and before the latest guesses.
        self._snapshots: dict[int, State] = {}

    def start(self, prompt: Sequence[int], advance: Advance | None = None) -> tuple[Logits, float]:
        # Only a whole prompt is reused: a shared prefix would shift the chunks, and the logits.
        if self._prompt is None or self._prompt[0] != list(prompt):
            self.reset()
            began = time.perf_counter()
            for offset in range(0, len(prompt), CHUNK):
                chunk = prompt[offset : offset + CHUNK]
                logits = self._decode(chunk, rows=1)
                if advance:
                    advance(len(chunk))
            self._prompt = (list(prompt), logits[0].copy(), time.perf_counter() - began)
            self._snapshot()
        self._rewind(len(prompt))
        return self._prompt[1:]

    def score(self, tokens: Sequence[int], guesses: Sequence[int], count: int) -> Iterator[Logits]:
        sequence = [*tokens, *guesses]
        first = len(sequence) - count
        self._rewind(min(_shared_length(self._held, sequence), first))
        self._catch_up(sequence, first, len(tokens))
        widths = self.exact_widths or range(1, self.context.widest + 1)
        while (done := len(self._held)) < len(sequence):
            real = sequence[done : done + widths[-1]]
            width = next(width for width in widths if width >= len(real))
            if done <= len(tokens) < done + width:
                self._snapshot()
            # The output head picks its kernel by the rows asked for, so exactness asks for all.
            unwanted = max(first - done, 0)
            skipped = 0 if self.exact_widths else min(unwanted, width - 1)
            logits = self._decode(real + real[-1:] * (width - len(real)), rows=width - skipped)
            yield from logits[unwanted - skipped : len(real) - skipped]

    def reset(self) -> None:
        self.context.clear()
        self._held, self._prompt, self._snapshots = [], None, {}

    def _catch_up(self, sequence: list[int], first: int, certain: int) -> None:
        """Decode what lies before the first wanted row, unless it can share that row's call."""
        if self.context.recurrent:
            # A call of its own moves the next snapshot forward, so replays do not pile up.
            end = min(first, certain)
        elif len(sequence) - len(self._held) > self.context.widest:
            end = first
        else:
            return
        widths = self.exact_widths or range(1, CHUNK + 1)
        while (gap := end - len(self._held)) >= widths[0]:
            width = max(width for width in widths if width <= gap)
            done = len(self._held)
            self._decode(sequence[done : done + width], rows=width if self.exact_widths else 1)

    def _decode(self, tokens: Sequence[int], rows: int) -> Logits:
        logits = self.context.decode(tokens, len(self._held), rows)
        self._held += tokens
        return logits

    def _snapshot(self) -> None:
        if self.context.recurrent and len(self._held) not in self._snapshots:
            earliest = dict(list(self._snapshots.items())[:1])
            self._snapshots = earliest | {len(self._held): self.context.save()}

    def _rewind(self, length: int) -> None:
        """Hold at most `length` tokens; fewer, where the last snapshot lies further back."""
        if length == len(self._held):
            return
        if self._prompt and length < len(self._prompt[0]):
            self._prompt = None
        if self.context.recurrent:
            self._snapshots = {at: state for at, state in self._snapshots.items() if at <= length}
            length = max(self._snapshots, default=0)
        if length == 0:
            self.reset()
            return
        state = self._snapshots.get(length)
        if not (self.context.restore(state, length) if state else self.context.trim(length)):
            raise EnvironmentFailure(
                "llama.cpp could not roll this model's cache back. Use --draft none --no-bit-exact."
            )
        del self._held[length:]


def _shared_length(held: list[int], sequence: list[int]) -> int:
    length = min(len(held), len(sequence))
    # They nearly always part in the last few tokens, and slices compare at C speed.
    shared = max(length - 2 * WIDEST_NATIVE_CALL, 0)
    if held[:shared] != sequence[:shared]:
        shared = 0
    while shared < length and held[shared] == sequence[shared]:
        shared += 1
    return shared
