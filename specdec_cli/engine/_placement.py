"""Where the target and the drafts run."""

from specdec_cli._reporter import Reporter
from specdec_cli.backend import _devices
from specdec_cli.backend._devices import Placement
from specdec_cli.config._settings import LoadOptions


def place_models(options: LoadOptions, reporter: Reporter) -> tuple[Placement, Placement]:
    """Drafts stay on this machine: each of their steps would cost a network round trip."""
    _devices.check_device(options.device, options.rpc)
    target = _devices.place(options.device, _count(options.gpu_layers), options.rpc)
    draft = _devices.place(options.device, _count(options.draft_gpu_layers))
    if options.device == "auto" and (kind := _devices.idle_gpu()):
        reporter.notice(
            "This machine has a GPU that this build of llama.cpp cannot use. "
            + _devices.remedy(kind)
        )
    return target, draft


def _count(layers: int | str) -> int:
    return layers if isinstance(layers, int) else -1
