"""One sequence's part of a context: which tokens it holds, and how far it can go back."""

from collections.abc import Sequence
from typing import NamedTuple

from specdec_cli._errors import EnvironmentFailure
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._saved import SavedState
from specdec_cli.backend._snapshots import Snapshots
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.decoding._sampling import Logits

# A template often rewrites the last few tokens of a prompt when the next turn comes.
_TEMPLATE_TAIL = 16


class Prefilled(NamedTuple):
    prompt: list[int]
    logits: Logits  # Those that follow the prompt.
    seconds: float


class KVCache:
    """On `batch_invariant` kernels, any prefix that it holds may be reused.

    On others only whole chunks of a prompt may, since a fresh prefill makes those very calls.
    """

    def __init__(self, context: Context, slot: int, *, batch_invariant: bool) -> None:
        self.context, self.slot, self.batch_invariant = context, slot, batch_invariant
        self.tokens: list[int] = []
        self.chunked = 0  # How many of them were prefilled in whole chunks.
        self.prefilled: Prefilled | None = None  # The last prompt, while all of it is held.
        self.snapshots = Snapshots(context)
        self._floor = 0  # A rollback to before this would need cells that an export left out.

    @property
    def portable(self) -> bool:
        """Whether an exported state gives the same bits. A window's cells come back shifted."""
        return self.batch_invariant or not self.context.windowed

    @property
    def trimmable(self) -> bool:
        """Whether an exported state serves a prompt that shares only a part of it."""
        return not (self.context.recurrent or self.context.windowed)

    @property
    def lasting(self) -> list[int]:
        """The tokens that a later prompt could reuse."""
        return self.tokens[: None if self.batch_invariant else self.chunked]

    def reusable(self, prompt: Sequence[int]) -> int:
        """How many of the prompt's tokens need no prefill. The last does, for its logits."""
        length = self.reusable_of(self, prompt)
        if self.context.recurrent and length < len(self.tokens):
            length = self.snapshots.latest(length, 1 if self.batch_invariant else CHUNK)
        return length if length >= self._floor else 0

    def reusable_of(self, held: "KVCache | SavedState", prompt: Sequence[int]) -> int:
        """How many of the prompt's tokens `held` has as a fresh prefill would compute them."""
        length = min(shared_length(held.tokens, prompt), len(prompt) - 1)
        return length if self.batch_invariant else min(length, held.chunked) // CHUNK * CHUNK

    def checkpoints(self, prompt: Sequence[int]) -> set[int]:
        """Where a later prompt may part from this one, for a cache that is not `trimmable`."""
        if self.trimmable:
            return set()
        parting, tail = shared_length(self.tokens, prompt), max(len(prompt) - _TEMPLATE_TAIL, 0)
        places = {at // CHUNK * CHUNK for at in (parting, tail)}
        if self.batch_invariant:
            places |= {parting, tail}
        return {at for at in places if at < len(prompt)}

    def rewind(self, length: int) -> None:
        if length < len(self.tokens):
            self.roll_back(length)

    def roll_back(self, length: int) -> None:
        """Hold at most `length` tokens; fewer, where the last snapshot lies further back."""
        context = self.context
        if context.recurrent:
            length = self.snapshots.latest(length)
        if length < max(self._floor, 1):
            self.reset()
            return
        if self.prefilled and length < len(self.prefilled.prompt):
            self.prefilled = None
        if not (
            self.snapshots.go_back(length) if context.recurrent else context.trim(length, self.slot)
        ):
            raise EnvironmentFailure(
                "llama.cpp could not roll this model's cache back. Use --draft none --no-bit-exact."
            )
        del self.tokens[length:]
        self.chunked = min(self.chunked, length // CHUNK * CHUNK)

    def drop_guesses(self, tokens: Sequence[int]) -> None:
        """Keep only what begins `tokens`, if that loses none of them."""
        length = shared_length(self.tokens, tokens)
        if not self.context.recurrent or self.context.can_undo_to(length):
            self.rewind(length)

    def drop_template_tail(self) -> None:
        """Go back to where the conversation's next prompt will still agree."""
        if self.prefilled:
            self.rewind(self.reusable(self.prefilled.prompt[: 1 - _TEMPLATE_TAIL] or [0]))

    def share(self, other: "KVCache", length: int) -> None:
        """Hold the first tokens of another sequence in this context, in the very same cells."""
        self.reset()
        self.context.share(other.slot, self.slot, length)
        self.tokens, self._floor = other.tokens[:length], other._floor

    def export(self) -> SavedState:
        state = self.context.save(whole=True, slot=self.slot)
        return SavedState(list(self.tokens), self.chunked, self.trimmable, state)

    def restore(self, saved: SavedState) -> bool:
        """The context must have room for it."""
        self.reset()
        if not self.context.restore(saved.data, len(saved.tokens), whole=True, slot=self.slot):
            self.reset()
            return False
        self.tokens, self.chunked = list(saved.tokens), saved.chunked
        self._floor = len(saved.tokens) if self.context.windowed else 0
        self.snapshots.take(len(saved.tokens), lasting=True)
        return True

    def move_to_larger_context(self, size: int) -> None:
        """For a context's only sequence. It keeps what it holds, if it is `portable`."""
        saved = self.export() if self.tokens and self.portable else None
        prefilled, snapshots = self.prefilled, self.snapshots
        self.reset()
        self.context.resize(size)
        if saved and self.restore(saved):
            self.snapshots = snapshots
            if prefilled and len(prefilled.prompt) >= self._floor:
                self.prefilled = prefilled

    def reset(self) -> None:
        self.context.clear(self.slot)
        self.tokens, self.chunked, self._floor, self.prefilled = [], 0, 0, None
        self.snapshots = Snapshots(self.context)
