"""A request inside the engine: what was asked, and how far it has come."""

from collections import abc
from contextlib import ExitStack
from dataclasses import dataclass, field
from threading import Event

from specdec_cli._reporter import Advance
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._prefill import Prefill
from specdec_cli.chat._messages import Message
from specdec_cli.config._settings import Request
from specdec_cli.decoding._protocols import Model
from specdec_cli.decoding._sampling import Logits
from specdec_cli.decoding._sequence import Sequence


@dataclass(eq=False)
class Submission:
    prompt: list[int]
    request: Request
    predicted: list[int] = field(default_factory=list)
    cancel: Event = field(default_factory=Event)
    reuse: bool = True  # If not, neither the KV cache nor earlier answers help with it.
    messages: abc.Sequence[Message] = ()  # Those behind the prompt, whose last it may continue.
    stand_in: Model | None = None  # It answers in the target's place, as a replay does.
    logits: list[Logits] | None = None  # If given, it gets a copy of the row behind each token.

    # The engine fills these in: a slot, then a prefill, and after that a sequence.
    slot: LlamaModel | None = None
    draft: LlamaModel | None = None
    prefill: Prefill | None = None
    sequence: Sequence | None = None
    advance: Advance = lambda tokens: None
    progress: ExitStack = field(default_factory=ExitStack)

    @property
    def tokens(self) -> list[int]:
        return self.sequence.tokens if self.sequence else self.prompt

    @property
    def begun(self) -> Sequence:
        assert self.sequence
        return self.sequence

    @property
    def target(self) -> Model:
        model = self.stand_in or self.slot
        assert model
        return model

    @property
    def runs_alone(self) -> bool:
        """Under the other rules the guesses decide the tokens, so nothing else may steer them."""
        return self.request.accept != "exact" or self.stand_in is not None
