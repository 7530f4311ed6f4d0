"""A target and its drafts, loaded and calibrated. They hold no text: a `Session` does."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from specdec_cli.backend import _kernels, _library
from specdec_cli.backend._calibration import Calibrator
from specdec_cli.backend._calibration_cache import Calibration
from specdec_cli.backend._devices import Placement
from specdec_cli.backend._weights import Weights
from specdec_cli.engine._files import ModelFiles
from specdec_cli.models.gguf._header import Header


@dataclass(frozen=True)
class Loaded:
    weights: Weights
    calibration: Calibration


class Models:
    def __init__(self, files: ModelFiles, room: int = 0) -> None:
        self.files = files
        files.fit_to_memory(room)
        with ExitStack() as stack:
            weights = self._weights(files.target, files.placement, stack, draft=False)
            self.target = self._calibrated(weights, bit_exact=files.options.bit_exact)
            self.drafts = {name: self._draft(file, stack) for name, file in files.drafts.items()}
            self.close = stack.pop_all().close
        if files.options.bit_exact and not self.bit_exact:
            files.reporter.notice(
                f"No configuration is bit-exact for {files.target.name} on "
                f"{files.placement}: the output may differ from plain decoding's."
            )

    @property
    def bit_exact(self) -> bool:
        return self.target.calibration.exact_widths is not None

    @property
    def kernels(self) -> str:
        return self.target.calibration.kernels

    @property
    def exactness_slows_plain(self) -> bool:
        """Whether a single token takes other kernels than it would with stock settings."""
        widths = self.target.calibration.exact_widths
        fastest = (_kernels.NATIVE.name, _kernels.FLASH.name)
        return widths is not None and (widths[0] > 1 or self.kernels not in fastest)

    def fastest_target(self) -> Loaded:
        """The same weights on the kernels that `--no-bit-exact` would take."""
        return self._calibrated(self.target.weights, bit_exact=False)

    def cost_curve(self) -> dict[int, float]:
        return dict(self.target.calibration.costs.by_width)

    def describe(self) -> dict[str, Any]:
        files, calibration = self.files, self.target.calibration
        return {
            "target": _identity(files.target),
            "drafts": [_identity(file) for file in files.drafts.values()],
            "build": _library.build(),
            "device": str(files.placement),
            "threads": files.threads,
            "kernels": calibration.kernels,
            "widths": list(calibration.exact_widths or ()),
            "padding_cost": calibration.padding_cost,
            "width_change_seconds": calibration.device and calibration.device.change,
            "left_to_llama_cpp": list(calibration.left_to_llama_cpp),
            "striped": False,  # Kept for scripts that read it.
        }

    def _calibrated(self, weights: Weights, *, bit_exact: bool) -> Loaded:
        calibrator = Calibrator(weights, self.files.threads, self.files.reporter)
        kernels = self.files.options.kernels
        return Loaded(weights, calibrator.for_target(bit_exact=bit_exact, kernels=kernels))

    def _draft(self, file: Header, stack: ExitStack) -> Loaded:
        files = self.files
        if (file.fingerprint, files.draft_placement) == (files.target.fingerprint, files.placement):
            return self.target
        weights = self._weights(file, files.draft_placement, stack, draft=True)
        calibrator = Calibrator(weights, files.threads, files.reporter)
        return Loaded(weights, calibrator.for_draft(kernels=files.options.kernels))

    def _weights(
        self, file: Header, placement: Placement, stack: ExitStack, *, draft: bool
    ) -> Weights:
        weights = Weights(
            file, placement, self.files.reporter, mmap=self.files.options.mmap, draft=draft
        )
        return stack.enter_context(closing(weights))


def _identity(file: Header) -> dict[str, Any]:
    return {key: getattr(file, key) for key in ("name", "quant", "size_bytes", "fingerprint")}
