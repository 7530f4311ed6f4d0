"""Whether a model runs on the native kernels. No timing has a say, since tokens depend on it."""

from contextlib import suppress

from specdec_cli import _storage
from specdec_cli._errors import EnvironmentFailure
from specdec_cli._reporter import Reporter
from specdec_cli.backend import _library
from specdec_cli.backend._kernels import AUTO, NATIVE
from specdec_cli.backend.native import _library as native
from specdec_cli.backend.placement._devices import Placement


def takes_native(asked: str, placement: Placement, reporter: Reporter) -> bool:
    if asked == NATIVE.name:
        if placement.devices:
            raise EnvironmentFailure(
                f"--kernels native runs only on the CPU, and this model is on {placement}. "
                "Add --device cpu, or use --kernels auto."
            )
        if problem := native.problem():
            raise EnvironmentFailure(f"--kernels native cannot run: {problem}.")
        return True
    if asked != AUTO or placement.devices:
        return False
    if problem := native.problem():
        _say_once(f"Using llama.cpp's slower kernels in place of specdec's: {problem}.", reporter)
        return False
    return not native.only_reference()


def _say_once(text: str, reporter: Reporter) -> None:
    """Gives the notice once for each installation and cause."""
    record = _storage.home() / "calibration" / "fallback.txt"
    told = f"{_library.build_fingerprint()} {text}".encode()
    with suppress(OSError):
        if record.read_bytes() == told:
            return
    reporter.notice(text)
    with suppress(OSError), _storage.replacing(record) as scratch:
        scratch.write_bytes(told)
