"""A target and its drafts, loaded and calibrated. They hold no text: an `Engine` does."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from specdec_cli._errors import SpecdecError
from specdec_cli.backend import _kernels, _library
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.calibration._cache import Calibration
from specdec_cli.backend.calibration._calibrator import Calibrator
from specdec_cli.backend.heads._calibration import calibrate_head
from specdec_cli.backend.placement._devices import Placement
from specdec_cli.engine._files import OWN_HEAD, ModelFiles, Sources
from specdec_cli.models.gguf._header import Header


@dataclass(frozen=True)
class Loaded:
    weights: Weights
    calibration: Calibration


class Models:
    def __init__(self, files: ModelFiles, room: int = 0) -> None:
        self.files = files
        assumed_flash = files.fit_to_memory(room)
        with ExitStack() as stack:
            self.heads: dict[Sources, Loaded] = {}  # Without those that turned out unusable.
            self._load_target(stack)
            if assumed_flash and _kernels.BY_NAME[self.kernels].flash_attention is False:
                files.fit_to_memory(room, plain_attention=True)
                if files.placement != self.target.weights.placement:
                    stack.close()
                    self.heads.clear()
                    self._load_target(stack)
            for name, file in files.heads.items():
                if name != OWN_HEAD:
                    weights = self._weights(file, files.draft_placement, stack, with_head=True)
                    self._add_head(name, weights)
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
            "drafts": [*map(_identity, files.drafts.values()), *map(self._described, self.heads)],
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

    def _described(self, name: Sources) -> dict[str, Any]:
        file, costs = self.files.heads[name], self.heads[name].calibration.costs
        return _identity(file) | {
            "head": file.head_only or "MTP",
            "inside_target": name == OWN_HEAD,
            "call_seconds": costs.by_width[1],
        }

    def _load_target(self, stack: ExitStack) -> None:
        """A head that nobody asked for must not keep the target from running."""
        files, failure = self.files, None
        if files.has_own_head:
            weights = self._weights(files.target, files.placement, stack, with_head=True)
            try:
                self.target = self._calibrated(weights, bit_exact=files.options.bit_exact)
                self._add_head(OWN_HEAD, weights)
                return
            except SpecdecError as error:
                if files.own_head_asked:
                    raise
                failure = str(error).splitlines()[0]
                weights.close()
        weights = self._weights(files.target, files.placement, stack)
        self.target = self._calibrated(weights, bit_exact=files.options.bit_exact)
        if failure:
            files.reporter.notice(f"Going on without the target's own MTP head. {failure}")

    def _add_head(self, name: Sources, weights: Weights) -> None:
        target, threads = self.target, self.files.threads
        calibration = calibrate_head(weights, target.weights, target.calibration, threads)
        if self.bit_exact and not calibration.exact_widths:
            self.files.reporter.notice(
                f"The head of {weights.file.name} is not used: on these kernels, the target gives "
                "other logits when it hands out hidden states. --no-bit-exact allows that."
            )
        else:
            self.heads[name] = Loaded(weights, calibration)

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
        self, file: Header, placement: Placement, stack: ExitStack, **role: bool
    ) -> Weights:
        files = self.files
        weights = Weights(file, placement, files.reporter, mmap=files.options.mmap, **role)
        return stack.enter_context(closing(weights))


def _identity(file: Header) -> dict[str, Any]:
    return {key: getattr(file, key) for key in ("name", "quant", "size_bytes", "fingerprint")}
