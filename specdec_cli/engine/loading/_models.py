"""A target and its drafts, loaded and calibrated. They hold no text: an `Engine` does."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, TypeVar

from specdec_cli._errors import EnvironmentFailure, SpecdecError
from specdec_cli.backend import _kernels, _library
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.calibration._cache import Calibration
from specdec_cli.backend.calibration._calibrator import Calibrator
from specdec_cli.backend.heads._calibration import calibrate_head
from specdec_cli.backend.placement._devices import Placement
from specdec_cli.config._settings import AUTO, LOOKUP, Request
from specdec_cli.engine.loading._automatic_draft import memory_shortfall
from specdec_cli.engine.loading._files import OWN_HEAD, ModelFiles, Sources
from specdec_cli.models._space import format_size
from specdec_cli.models.gguf._header import Header

AnyRequest = TypeVar("AnyRequest", bound=Request)


@dataclass(frozen=True)
class Loaded:
    weights: Weights
    calibration: Calibration


class Models:
    def __init__(self, files: ModelFiles, room: int = 0) -> None:
        self.files = files
        assumed_flash = files.fit_to_memory(room)
        # These two lack what turned out to be unusable.
        self.heads: dict[Sources, Loaded] = {}
        self.drafts: dict[Sources, Loaded] = {}
        self._optional_dropped = False
        # Judged before the target loads, since a copy of its weights would then count twice.
        no_room = self._no_room_for_optional(room)
        with ExitStack() as stack:
            self._load_target(stack)
            if assumed_flash and _kernels.BY_NAME[self.kernels].flash_attention is False:
                files.fit_to_memory(room, plain_attention=True)
                if files.placement != self.target.weights.placement:
                    stack.close()
                    self.heads.clear()
                    self._load_target(stack)
            for name, file in (files.heads | files.drafts).items():
                if name == files.optional and no_room:
                    self.drop(name, no_room)
                elif name != OWN_HEAD:
                    self._load_beside_target(name, file, stack)
            self.close = stack.pop_all().close
        if files.optional in self.drafts | self.heads:
            self._announce(files.optional or ())
        if files.options.bit_exact and not self.bit_exact:
            files.reporter.notice(
                f"No configuration is bit-exact for {files.target.name} on "
                f"{files.placement}: the output may differ from plain decoding's."
            )

    @property
    def bit_exact(self) -> bool:
        return self.target.calibration.exact_sizes is not None

    @property
    def kernels(self) -> str:
        return self.target.calibration.kernels

    @property
    def exactness_slows_plain(self) -> bool:
        """Whether a single token takes other kernels than it would with stock settings."""
        sizes = self.target.calibration.exact_sizes
        fastest = (_kernels.NATIVE.name, _kernels.FLASH.name)
        return sizes is not None and (sizes[0] > 1 or self.kernels not in fastest)

    def settled(self, request: AnyRequest) -> AnyRequest:
        """The request with the draft that will really guess: never `auto` or one that failed."""
        files = self.files
        draft = files.draft_for(request) if request.draft == (AUTO,) else request.draft
        if draft in files.drafts | files.heads and draft not in self.drafts | self.heads:
            draft = (LOOKUP,)
        return request if draft == request.draft else request.changed(draft=draft)

    def drop(self, name: Sources, error: SpecdecError) -> None:
        """Go on without a draft that failed. If the user named it, the error is raised instead."""
        files = self.files
        if name != files.optional:
            raise error
        if self._optional_dropped:  # Each answer that was using it reports the failure.
            return
        self._optional_dropped = True
        self.drafts.pop(name, None)
        self.heads.pop(name, None)
        draft = (files.drafts | files.heads)[name]
        what = "the target's own MTP head" if name == OWN_HEAD else f"the draft {draft.name}"
        files.reporter.notice(f"Going on without {what}. {str(error).splitlines()[0]}")

    def fastest_target(self) -> Loaded:
        """The same weights on the kernels that `--no-bit-exact` would take."""
        return self._calibrated(self.target.weights, bit_exact=False)

    def cost_curve(self) -> dict[int, float]:
        return dict(self.target.calibration.costs.by_size)

    def describe(self) -> dict[str, Any]:
        files, calibration = self.files, self.target.calibration
        drafts = [_identity(files.drafts[name]) for name in self.drafts]
        return {
            "target": _identity(files.target),
            "drafts": [*drafts, *map(self._described, self.heads)],
            "build": _library.build(),
            "device": str(files.placement),
            "threads": files.threads,
            "kernels": calibration.kernels,
            "widths": list(calibration.exact_sizes or ()),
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
            "call_seconds": costs.by_size[1],
        }

    def _no_room_for_optional(self, room: int) -> EnvironmentFailure | None:
        files = self.files
        draft = (files.drafts | files.heads).get(files.optional or ())
        if draft is None or draft is files.target:
            return None
        context = files.options.ctx or room
        if lacking := memory_shortfall(files.target, files.placement, draft, context):
            return EnvironmentFailure(f"It needs {format_size(lacking)} more of free memory.")
        return None

    def _announce(self, name: Sources) -> None:
        file = (self.files.drafts | self.files.heads)[name]
        what = f"{file.name} ({format_size(file.size_bytes)})"
        if name == OWN_HEAD:
            what = "the target's own MTP head"
        self.files.reporter.remark(f"Drafting with {what}. --draft lookup runs without it.")

    def _load_target(self, stack: ExitStack) -> None:
        files, failure = self.files, None
        if OWN_HEAD in files.heads:
            weights = self._weights(files.target, files.placement, stack, with_head=True)
            try:
                self.target = self._calibrated(weights, bit_exact=files.options.bit_exact)
                self._add_head(OWN_HEAD, weights)
                return
            except SpecdecError as error:
                if files.optional != OWN_HEAD:
                    raise
                failure = error
                weights.close()
        weights = self._weights(files.target, files.placement, stack)
        self.target = self._calibrated(weights, bit_exact=files.options.bit_exact)
        if failure:  # Only now is it clear that the head was at fault.
            self.drop(OWN_HEAD, failure)

    def _load_beside_target(self, name: Sources, file: Header, stack: ExitStack) -> None:
        own = stack.enter_context(ExitStack())
        try:
            if file.head_only:
                placement = self.files.draft_placement
                self._add_head(name, self._weights(file, placement, own, with_head=True))
            else:
                self.drafts[name] = self._draft(file, own)
        except SpecdecError as error:
            own.close()
            self.drop(name, error)

    def _add_head(self, name: Sources, weights: Weights) -> None:
        target, threads = self.target, self.files.threads
        calibration = calibrate_head(weights, target.weights, target.calibration, threads)
        if self.bit_exact and not calibration.exact_sizes:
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
