"""Which requests run, and how a forward pass's rows are shared out among them."""

from collections import deque
from collections.abc import Callable

from specdec_cli._errors import EnvironmentFailure
from specdec_cli.backend._context import CHUNK
from specdec_cli.backend._prefill import Prefill
from specdec_cli.backend._runner import Runner
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.engine._submission import Submission

# Prompt tokens in a shared context's pass: few while answers are written, since those wait for it.
_PIECE_BESIDE_ANSWERS = 64
_PIECE = 256
_SHARE_FOR_OLDEST = 1 / 4  # Of those tokens, so that short prompts cannot starve a long one.
_HEADROOM = 128  # Cells that a request must be able to grow by when it starts.
_WORTH_WAITING = 32  # Tokens that another request is about to prefill.

Pieces = dict[Submission, tuple[Prefill, int]]  # With how many tokens each prefill may add.


class Scheduler:
    """First come, first served. The running requests may fill `most_cells()` of the KV cache."""

    def __init__(self, runner: Runner, most_cells: Callable[[], int]) -> None:
        self.waiting: deque[Submission] = deque()
        self.running: list[Submission] = []
        self._runner, self._context, self._most_cells = runner, runner.context, most_cells
        self._full = False  # One was preempted and none has left since, so none may join.

    def admit(self) -> Submission | None:
        """The next request, if it can start now."""
        if not self.waiting or (self.running and not self._may_join(self.waiting[0])):
            return None
        self.running.append(self.waiting.popleft())
        return self.running[-1]

    def remove(self, submission: Submission) -> bool:
        """Whether it was here."""
        for line in (self.running, self.waiting):
            if submission in line:
                line.remove(submission)
                self._full = False
                return True
        return False

    def pick(self) -> tuple[list[Submission], Pieces]:
        """A round for each answer, and pieces of prompts. Those that do not fit must wait."""
        while True:
            decoding = [each for each in self.running if not each.prefill]
            pieces = self._pieces(len(decoding))
            rows = (
                sum(tokens for _, tokens in pieces.values())
                + len(decoding) * self._context.largest_batch
            )
            if len(self.running) < 2 or self._make_room(rows):
                return decoding, pieces
            self._preempt(self.running[-1])

    def _make_room(self, cells: int) -> bool:
        """Free so many cells, or grow the cache by them. False if memory does not allow that."""
        try:
            if (needed := self._runner.evict_for(cells)) > self._context.size:
                if needed > (most := self._most_cells()):
                    return False
                self._runner.reserve(needed, most)
        except (EnvironmentFailure, MemoryError):
            return False
        return True

    def _may_join(self, submission: Submission) -> bool:
        together = [*self.running, submission]
        if self._full or len(together) > self._context.slots:
            return False
        if any(each.runs_alone for each in together):
            return False
        cells = _cells_for(together)
        return cells <= self._context.size or cells <= self._most_cells()

    def _pieces(self, answers: int) -> Pieces:
        prefills = {each: each.prefill for each in self.running if each.prefill}
        if self._context.slots == 1:
            return {each: (prefill, CHUNK) for each, prefill in prefills.items()}
        ready: dict[Submission, Prefill] = {}
        for submission, prefill in prefills.items():
            if submission.slot and submission.reuse:
                submission.slot.borrow(prefill.prompt)
            if not (submission.reuse and any(_repeats(prefill, each) for each in ready.values())):
                ready[submission] = prefill
        return _share_out(_PIECE_BESIDE_ANSWERS if answers else _PIECE, ready) if ready else {}

    def _preempt(self, submission: Submission) -> None:
        """It keeps its slot and its tokens, and prefills them again when there is room."""
        assert submission.slot
        submission.slot.reset()
        submission.prefill = None
        self.running.remove(submission)
        self.waiting.appendleft(submission)
        self._full = True


def _share_out(room: int, prefills: dict[Submission, Prefill]) -> Pieces:
    """The oldest prefill gets its share of `room` tokens, and the rest goes to the shortest."""
    tokens, oldest = dict.fromkeys(prefills, 0), next(iter(prefills))
    tokens[oldest] = min(prefills[oldest].left, int(_SHARE_FOR_OLDEST * room))
    for each in sorted(prefills, key=lambda each: prefills[each].left):
        tokens[each] = min(prefills[each].left, tokens[each] + room - sum(tokens.values()))
    return {each: (prefills[each], count) for each, count in tokens.items() if count}


def _repeats(prefill: Prefill, other: Prefill) -> bool:
    """Whether it would compute what it can borrow from the other a pass later."""
    return shared_length(prefill.prompt, other.prompt) > prefill.done + _WORTH_WAITING


def _cells_for(submissions: list[Submission]) -> int:
    cells = 0
    for index, each in enumerate(submissions):
        earlier = submissions[:index] if each.reuse else []
        shared = max((shared_length(other.tokens, each.tokens) for other in earlier), default=0)
        cells += len(each.tokens) - shared + _HEADROOM
    return cells
