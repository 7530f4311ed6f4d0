"""A model's slots, each of which holds one sequence's KV cache, and who gets which."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from specdec_cli.backend import _kernels
from specdec_cli.backend._context import Context
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._runner import Runner
from specdec_cli.backend.native._library import Unavailable
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.engine.cache._prefix_cache import FEWEST_TOKENS, PrefixCache, is_worth_keeping
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.engine.loading._models import Loaded

_THOUGHT_OPENING = 4  # Tokens at a prompt's end.


class Slots:
    """A slot keeps its KV cache after its request, until the slot or its cells are needed."""

    def __init__(self, models: list[LlamaModel], prefixes: PrefixCache | None = None) -> None:
        self.models = models
        self._prefixes = prefixes
        self._idle = list(models)  # The least recently used first.
        for model in models:
            model.runner.evict = self._evict

    def take(self, prompt: Sequence[int]) -> LlamaModel:
        """A slot that holds as much of the prompt as can be had without a prefill."""
        model = max(
            self._idle, key=lambda each: (_continued_tokens(each, prompt), not each.cache.tokens)
        )
        saved = self._prefixes and self._prefixes.take(prompt, model)
        if self._prefixes and (saved or not _continued_tokens(model, prompt)):
            self._prefixes.keep(model)
        self._idle.remove(model)
        try:
            if saved:
                model.runner.restore(model.cache, saved)
        except BaseException:
            self.give_back(model)
            raise
        return model

    def give_back(self, model: LlamaModel) -> None:
        model.runner.withdraw(model.cache)
        self._idle.append(model)

    def clear(self) -> None:
        for model in self.models:
            model.reset()
        if self._prefixes:
            self._prefixes.clear()

    def _evict(self) -> bool:
        model = next((each for each in self._idle if each.cache.tokens), None)
        if model is None:
            return False
        if self._prefixes:
            self._prefixes.keep(model)
        model.reset()
        return True


def _continued_tokens(model: LlamaModel, prompt: Sequence[int]) -> int:
    """How much of the prompt the slot holds, or 0 if the prompt would overwrite much else."""
    held, last = model.cache.tokens, model.cache.prefilled
    shared = shared_length(held, prompt)
    # A next turn may leave out the thoughts of the answer, and no one will ask for those again.
    is_next_turn = last and shared >= len(last.prompt) - _THOUGHT_OPENING
    if model.context.slots > 1:  # Any other slot can borrow those tokens, which costs nothing.
        loses_much = len(held) - shared >= FEWEST_TOKENS
    else:
        loses_much = is_worth_keeping(len(held), shared)
    return shared if is_next_turn or not loses_much else 0


def open_models(
    loaded: Loaded, files: ModelFiles, size: int, slots: int, stack: ExitStack, *, undoes: bool
) -> list[LlamaModel]:
    """So many models in one context. Raises `Unavailable` if they cannot share it exactly."""
    calibration, file = loaded.calibration, loaded.weights.file
    if slots > 1 and not calibration.batch_invariant:
        raise Unavailable("llama.cpp's kernels round differently in a shared batch")
    if slots > 1 and "rope_factors_long.weight" in file.tensor_bytes:
        raise Unavailable("the model's LongRoPE factors depend on the size of the KV cache")
    kernels = _kernels.BY_NAME[calibration.kernels]
    context = Context(loaded.weights, kernels, size, files.threads, undoes=undoes, slots=slots)
    runner = Runner(stack.enter_context(closing(context)), files.context_limit)
    invariant = calibration.batch_invariant or calibration.exact_sizes is None
    return [
        LlamaModel(
            runner, calibration.exact_sizes, batch_invariant=invariant, device=calibration.device
        )
        for _ in range(slots)
    ]
