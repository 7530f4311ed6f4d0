"""Logits for the end of a token sequence. Reuse, rollback, padding and growth hide here."""

import time
from collections.abc import Callable, Iterator, Sequence

from specdec_cli._errors import Cancelled, EnvironmentFailure
from specdec_cli._reporter import Advance
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._saved import SavedState, shared_length
from specdec_cli.backend._snapshots import Snapshots
from specdec_cli.backend._steady import DeviceCosts, SteadyWidth
from specdec_cli.backend._tap import Follower
from specdec_cli.decoding._sampling import Logits

_GROWTH = 1.5
# A template often rewrites the last few tokens of a prompt when the next turn comes.
_TEMPLATE_TAIL = 16


class LlamaModel:
    """With `exact_widths`, every call after the prompt has one of those widths.

    With `any_split`, any prefix that is held may be reused. Without it, only whole chunks of
    a prompt are, since those are the very calls that a fresh read would make.

    With a `device`'s costs, calls are padded further, to change their width seldom.
    """

    def __init__(
        self,
        context: Context,
        exact_widths: Sequence[int] | None = None,
        *,
        any_split: bool = False,
        limit: int = 2**31,
        device: DeviceCosts | None = None,
    ) -> None:
        self.context = context
        self.exact_widths = exact_widths
        self._any_split = any_split
        self._limit = limit
        # Padding that only a copy and a replay can take back would cost more than it saves.
        replays = context.recurrent and not self.undoable_widths
        self._steady = SteadyWidth(device) if device and not replays else None
        self._held: list[int] = []
        self._chunked = 0  # How many of those were read in whole chunks.
        self._floor = 0  # A rollback to before this would need cells that an export left out.
        self._prompt: tuple[list[int], Logits, float] | None = None
        self._snapshots = Snapshots(context)
        self.follower: Follower | None = None

    @property
    def portable(self) -> bool:
        """Whether an exported state gives the same bits. A window's cells come back shifted."""
        return self._any_split or not self.context.windowed

    @property
    def undoable_widths(self) -> Sequence[int]:
        """The calls whose guesses a recurrent model takes back with no copy and no replay."""
        return [width for width in self.widths if width <= self.context.widest_undoable]

    @property
    def widths(self) -> Sequence[int]:
        return self.exact_widths or range(1, self.context.widest + 1)

    @property
    def lasting(self) -> list[int]:
        """The tokens held that a later prompt could reuse."""
        return self._held[: None if self._any_split else self._chunked]

    def lead(self, follower: Follower | None) -> None:
        """From now on, give it the hidden states of all that is read."""
        self.follower = follower
        self.context.use_tap(follower.tap if follower else None)

    def read_twice(self, length: int) -> int:
        """How many of a prompt's last tokens the follower's tap makes it read a second time."""
        last_chunk = (length - 1) % CHUNK + 1
        widens = self.follower and self.follower.tap.widens
        return last_chunk if widens and last_chunk > 1 and not self._any_split else 0

    def start(self, prompt: Sequence[int]) -> tuple[Logits, float]:
        if self._prompt is None or self._prompt[0] != list(prompt):
            self.read(prompt)
        assert self._prompt
        self._rewind(len(prompt))
        if self._steady:
            self._steady.restart()
        return self._prompt[1:]

    def reusable(self, prompt: Sequence[int]) -> int:
        """How many of the prompt's tokens `read` would skip. The last gives the logits."""
        length = min(shared_length(self._held, prompt), len(prompt) - 1)
        step = 1 if self._any_split else CHUNK
        if not self._any_split:
            length = min(length, self._chunked) // CHUNK * CHUNK
        if self.context.recurrent and length < len(self._held):
            length = self._snapshots.latest(length, step)
        return length if length >= self._floor else 0

    def read(
        self,
        prompt: Sequence[int],
        advance: Advance = lambda tokens: None,
        at_checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        """Read what is new. A cache that cannot be trimmed pauses where a later prompt may part."""
        began, checkpoints = time.perf_counter(), self._checkpoints(prompt)
        self._prompt = None
        self._rewind(self.reusable(prompt))
        self.reserve(len(prompt))
        while (done := len(self._held)) < len(prompt):
            end = min(done + CHUNK, len(prompt), *(at for at in checkpoints if at > done))
            last = end == len(prompt)
            logits = self._read_end(prompt[done:]) if last else self._decode(prompt[done:end], 1)
            if done == self._chunked == end - CHUNK:
                self._chunked = end
            if end in checkpoints:
                self._snapshots.take(end, lasting=True)
                at_checkpoint()
            advance(end - done)
        self._snapshots.take(len(prompt), lasting=True)
        self._prompt = (list(prompt), logits[0].copy(), time.perf_counter() - began)

    def score(self, tokens: Sequence[int], guesses: Sequence[int], count: int) -> Iterator[Logits]:
        sequence = [*tokens, *guesses]
        first = len(sequence) - count
        self._rewind(min(shared_length(self._held, sequence), first))
        self.reserve(len(sequence))
        self._catch_up(sequence, first, len(tokens))
        undoable = self.undoable_widths
        widths = undoable or self.widths
        while (done := len(self._held)) < len(sequence):
            real = sequence[done : done + widths[-1]]
            width = next(width for width in widths if width >= len(real))
            if self._steady:
                width = self._steady.pick(widths, len(real))
            # llama.cpp cannot take back the first token of a call.
            if done <= len(tokens) < done + width and not (undoable and done < len(tokens)):
                self._snapshots.take(done)
            # The output head picks its kernel by the rows asked for, so exactness asks for all.
            # Their number is part of the graph's shape, too.
            unwanted = max(first - done, 0)
            skipped = 0 if self.exact_widths or self._steady else min(unwanted, width - 1)
            logits = self._decode(real + real[-1:] * (width - len(real)), rows=width - skipped)
            yield from logits[unwanted - skipped : len(real) - skipped]

    def drop_guesses(self, tokens: Sequence[int]) -> None:
        """Keep only what begins `tokens`, if that loses none of them."""
        length = shared_length(self._held, tokens)
        if not self.context.recurrent or self.context.can_undo_to(length):
            self._rewind(length)

    def reserve(self, length: int) -> None:
        """Make room for `length` tokens. What is held is kept, if it is `portable`."""
        if length <= self.context.size:
            return
        size = max(length, min(int(_GROWTH * self.context.size), self._limit))
        saved = self.export() if self._held and self.portable else None
        kept = self._prompt, self._snapshots
        self.reset()
        self.context.resize(size)
        if saved and self.restore(saved):
            self._prompt, self._snapshots = kept
            if self._prompt and len(self._prompt[0]) < self._floor:
                self._prompt = None

    def export(self) -> SavedState:
        trimmable = not (self.context.recurrent or self.context.windowed)
        return SavedState(list(self._held), self._chunked, trimmable, self.context.save(whole=True))

    def restore(self, saved: SavedState) -> bool:
        self.reset()
        self.reserve(len(saved.tokens))
        if not self.context.restore(saved.data, len(saved.tokens), whole=True):
            self.reset()
            return False
        self._held, self._chunked = list(saved.tokens), saved.chunked
        if self.context.native:
            self.context.native.recall(self._held)
        self._floor = len(saved.tokens) if self.context.windowed else 0
        self._snapshots.take(len(saved.tokens), lasting=True)
        return True

    def reset(self) -> None:
        self.context.clear()
        self._held, self._chunked, self._floor, self._prompt = [], 0, 0, None
        self._snapshots = Snapshots(self.context)
        if self._steady:
            self._steady.restart()

    def _checkpoints(self, prompt: Sequence[int]) -> set[int]:
        if not (self.context.recurrent or self.context.windowed):
            return set()
        parting, tail = shared_length(self._held, prompt), max(len(prompt) - _TEMPLATE_TAIL, 0)
        places = {at // CHUNK * CHUNK for at in (parting, tail)}
        if self._any_split:
            places |= {parting, tail}
        return {at for at in places if at < len(prompt)}

    def _read_end(self, tokens: Sequence[int]) -> Logits:
        """Where a tap would change the prompt's logits, they come from a second reading."""
        start, follower = len(self._held), self.follower
        if not self.read_twice(start + len(tokens)):
            return self._decode(tokens, rows=1)
        self._snapshots.take(start)
        self._decode(tokens, rows=1)
        self._roll_back(start)
        self.lead(None)
        try:
            return self._decode(tokens, rows=1)
        finally:
            self.lead(follower)

    def _catch_up(self, sequence: list[int], first: int, certain: int) -> None:
        """Decode what lies before the first wanted row, unless it can share that row's call."""
        if self.context.recurrent:
            # A call of its own moves the next snapshot forward, so replays do not pile up.
            end = min(first, certain)
        elif len(sequence) - len(self._held) > self.context.widest:
            end = first
        else:
            return
        narrow = self.exact_widths and not self._any_split
        widths = self.exact_widths if self.exact_widths and narrow else range(1, CHUNK + 1)
        while (gap := end - len(self._held)) >= widths[0]:
            width = max(width for width in widths if width <= gap)
            done = len(self._held)
            self._decode(sequence[done : done + width], rows=width if narrow else 1)

    def _decode(self, tokens: Sequence[int], rows: int) -> Logits:
        try:
            logits = self.context.decode(tokens, len(self._held), rows)
        except Cancelled:
            self._roll_back(len(self._held))  # The call may have written half of its state.
            raise
        self._held += tokens
        if self.follower:
            self.follower.follow(self._held, self.context.hidden(len(tokens), rows))
        return logits

    def _rewind(self, length: int) -> None:
        if length < len(self._held):
            self._roll_back(length)

    def _roll_back(self, length: int) -> None:
        """Hold at most `length` tokens; fewer, where the last snapshot lies further back."""
        if self.context.recurrent:
            length = self._snapshots.latest(length)
        if length < max(self._floor, 1):
            self.reset()
            return
        if self._prompt and length < len(self._prompt[0]):
            self._prompt = None
        back = self._snapshots.go_back if self.context.recurrent else self.context.trim
        if not back(length):
            raise EnvironmentFailure(
                "llama.cpp could not roll this model's cache back. Use --draft none --no-bit-exact."
            )
        del self._held[length:]
        self._chunked = min(self._chunked, length // CHUNK * CHUNK)
