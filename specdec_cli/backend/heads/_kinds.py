"""Which kind of head a file holds."""

from collections.abc import Callable

from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.heads._assistant import Assistant
from specdec_cli.backend.heads._dflash import DFlash
from specdec_cli.backend.heads._eagle3 import Eagle3
from specdec_cli.backend.heads._head import Head
from specdec_cli.backend.heads._mtp import Mtp

_BY_ARCHITECTURE: dict[str, Callable[[Weights, LlamaModel], Head]] = {
    "gemma4-assistant": Assistant,
    "eagle3": Eagle3,
    "dflash": DFlash,
}


def open_head(weights: Weights, target: LlamaModel) -> Head:
    """Close it before the target's context."""
    return _BY_ARCHITECTURE.get(weights.file.architecture, Mtp)(weights, target)
