"""Where the target and the drafts run."""

from specdec_cli._reporter import Reporter
from specdec_cli.backend import _devices
from specdec_cli.backend._devices import Placement
from specdec_cli.config._settings import Settings


def place_models(settings: Settings, reporter: Reporter) -> tuple[Placement, Placement]:
    """Drafts stay on this machine: each of their steps would cost a network round trip."""
    _devices.check_device(settings.device, settings.rpc)
    target = _devices.place(settings.device, settings.gpu_layers, settings.rpc)
    draft = _devices.place(settings.device, settings.draft_gpu_layers)
    if settings.device == "auto" and (kind := _devices.idle_gpu()):
        reporter.notice(
            "This machine has a GPU that this build of llama.cpp cannot use. "
            f"To use it: {_devices.install_command(kind)}"
        )
    return target, draft
