"""Where the target and the drafts run.

The target's logits depend on its placement. So that is stored and kept while it fits, whichever
draft comes with it, and the drafts take the memory that is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from specdec_cli._reporter import Reporter
from specdec_cli.backend._decisions import Decision
from specdec_cli.backend.calibration._probe import gpu_probe_context
from specdec_cli.backend.placement import _devices
from specdec_cli.backend.placement._devices import Device, Placement
from specdec_cli.backend.placement._fit import Layout, fit, taken
from specdec_cli.backend.placement._footprint import Footprint, footprint
from specdec_cli.config._settings import LoadOptions
from specdec_cli.models._space import format_size
from specdec_cli.models.gguf._header import Header

_USUAL_CONTEXT = 8192  # Without --ctx, the caches have room to grow this far.
_MARGIN_BYTES = 2**30  # For the driver's own pools, other programs, and our estimate's error.
_DRAFT_BYTES = 2**31  # Set aside with no draft too, so that adding one need not move the target.
_LARGEST_SHARE = 1 / 8  # Of a small device, for each of those two.


@dataclass(frozen=True)
class _Choice:
    layout: Layout
    draft_bytes: int
    plain_attention: bool = False  # The probe found flash attention not to be exact here.


def place_models(options: LoadOptions, reporter: Reporter) -> tuple[Placement, Placement]:
    """Drafts stay on this machine: each of their steps would cost a network round trip."""
    _devices.check_device(options.device, options.rpc)
    layers, draft_layers = (
        -1 if count == "auto" else count for count in (options.gpu_layers, options.draft_gpu_layers)
    )
    target = _devices.place(options.device, layers, options.rpc)
    draft = _devices.place(options.device, draft_layers)
    if options.device == "auto" and (kind := _devices.idle_gpu()):
        reporter.notice(
            "This machine has a GPU that this build of llama.cpp cannot use. "
            f"{_devices.remedy(kind)}"
        )
    return target, draft


class Fitter:
    """Cuts `place_models`' placements down to the free memory, for `room` tokens at least."""

    def __init__(self, options: LoadOptions, room: int, reporter: Reporter) -> None:
        self._options, self._reporter = options, reporter
        self._context = max(options.ctx or max(room, _USUAL_CONTEXT), gpu_probe_context())
        self._taken: dict[Device, int] = {}
        self.assumed_flash_attention = False  # Whether the last fit of a target rests on that.

    def target(
        self,
        file: Header,
        placement: Placement,
        drafts: Sequence[Header],
        *,
        plain_attention: bool = False,
    ) -> Placement:
        """With `plain_attention`, this fit and later ones leave room for its larger buffer."""
        devices, options = placement.devices, self._options
        if not devices:
            return placement
        model = footprint(file, self._context)
        layers = None if options.gpu_layers == "auto" else options.gpu_layers
        experts = self._cpu_experts(file, model)
        if not _report_memory(devices) or (layers is not None and len(devices) == 1):
            return replace(placement, cpu_experts=experts or 0)

        machine = [(each.name, each.description, each.total_bytes) for each in devices]
        decision = Decision("placement", (file.fingerprint, machine, layers, experts), _Choice)
        before = decision.read()
        if before and not _is_sound(before.layout, model, len(devices)):
            before = None
        plain_attention |= bool(before and before.plain_attention)
        self.assumed_flash_attention = not (plain_attention or options.kernels.startswith("padded"))
        model = footprint(file, self._context, flash_attention=self.assumed_flash_attention)
        choice = self._choose(model, devices, layers, experts, drafts, before)
        choice = replace(choice, plain_attention=plain_attention)
        placed = _placed(devices, choice.layout)
        could_move = placed.split or not choice.layout.is_whole(experts)
        if choice != before and not decision.write(choice) and could_move:
            self._reporter.notice(
                f"SPECDEC_HOME cannot be written, so a later run may place {file.name} otherwise "
                f"than on {placed}, and give other tokens."
            )
        self._taken = dict(zip(devices, taken(model, choice.layout), strict=False))
        if layers is None and not choice.layout.is_whole(experts):
            self._reporter.notice(
                f"{file.name} needs {format_size(model.total(-1, experts or 0))} with "
                f"{min(self._context, file.trained_context)} tokens of context, and "
                f"{format_size(sum(each.free_bytes for each in devices))} is free. "
                f"It runs as with {_flags(choice.layout)}{_of_layers(choice.layout, model)}. "
                "A smaller --ctx leaves more room for the weights."
            )
        if before and before.layout != choice.layout:
            self._reporter.notice(
                f"The memory that is free or needed has changed, so {file.name} moves from "
                f"{_placed(devices, before.layout)} to {placed}. Its tokens may differ from "
                "those of earlier runs."
            )
        return placed

    def drafts(self, files: Sequence[Header], placement: Placement) -> Placement:
        """Places the drafts together in what `target` has left, and in half of the margin."""
        devices = placement.devices
        if not (files and _report_memory(devices)) or self._options.draft_gpu_layers != "auto":
            return placement
        free = sum(_budget(each, margins=0.5) - self._taken.get(each, 0) for each in devices)
        models = [footprint(file, self._context) for file in files]
        # A head reads the target's tensors, so it must keep their devices.
        fewest = int(any(file.head_only for file in files))
        counts = (-1, *range(max(file.layers for file in files), fewest, -1))
        layers = next((n for n in counts if sum(m.total(n) for m in models) <= free), fewest)
        if layers >= 0:
            self._reporter.notice(
                f"The draft needs {format_size(sum(model.total() for model in models))}, and the "
                f"target leaves {format_size(max(free, 0))}. It runs as with --draft-gpu-layers "
                f"{layers}. A smaller --ctx or --gpu-layers would make room."
            )
        return _placed(devices, Layout(layers))

    def _choose(
        self,
        model: Footprint,
        devices: Sequence[Device],
        layers: int | None,
        experts: int | None,
        drafts: Sequence[Header],
        before: _Choice | None,
    ) -> _Choice:
        local = {each: max(_budget(each), 0) for each in devices if each.kind != "rpc"}

        def best(margins: float, draft_bytes: int) -> Layout:
            budgets = [_budget(each, margins) for each in devices]
            share = draft_bytes / max(sum(local.values()), 1)
            beside_draft = [
                budget - int(share * local.get(each, 0))
                for each, budget in zip(devices, budgets, strict=True)
            ]
            # No draft makes up for a target that it has pushed off the GPU.
            alone = fit(model, budgets, layers, experts)
            return alone if alone.is_whole(experts) else fit(model, beside_draft, layers, experts)

        if before:
            needs = zip(devices, taken(model, before.layout), strict=False)
            fits = all(size <= max(_budget(each, margins=0.5), 0) for each, size in needs)
            if fits and _offloaded_bytes(best(2, before.draft_bytes), model) <= _offloaded_bytes(
                before.layout, model
            ):
                return before
        usual = min(_DRAFT_BYTES, int(_LARGEST_SHARE * sum(local.values())))
        asked = self._options.draft_gpu_layers
        needed = sum(
            footprint(file, self._context).total(-1 if asked == "auto" else asked)
            for file in drafts
        )
        draft_bytes = max(usual, min(needed, sum(local.values()) // 2))
        return _Choice(best(1, draft_bytes), draft_bytes)

    def _cpu_experts(self, file: Header, model: Footprint) -> int | None:
        options = self._options
        if options.cpu_moe and options.n_cpu_moe is not None:
            self._reporter.notice("--n-cpu-moe has no effect beside --cpu-moe. Add --no-cpu-moe.")
        asked = len(model.layers) if options.cpu_moe else options.n_cpu_moe
        if asked and not model.expert_layers:
            flag = "--cpu-moe" if options.cpu_moe else "--n-cpu-moe"
            self._reporter.notice(f"{flag} has no effect: {file.name} has no experts.")
            return None
        return asked and min(asked, model.expert_layers)


def _report_memory(devices: Sequence[Device]) -> bool:
    return bool(devices) and all(device.total_bytes for device in devices)


def _budget(device: Device, margins: float = 1) -> int:
    margin = min(_MARGIN_BYTES, _LARGEST_SHARE * device.total_bytes)
    return int(device.free_bytes - margins * margin)


def _offloaded_bytes(layout: Layout, model: Footprint) -> int:
    return sum(model.offloaded(layout.layers, layout.cpu_experts))


def _is_sound(layout: Layout, model: Footprint, devices: int) -> bool:
    count = len(model.offloaded(layout.layers, layout.cpu_experts))
    if layout.layers < -1 or min((layout.cpu_experts, *layout.split)) < 0:
        return False
    split = (len(layout.split), sum(layout.split))
    return split == ((devices, count) if count and devices > 1 else (0, 0))


def _placed(devices: tuple[Device, ...], layout: Layout) -> Placement:
    if not layout.layers:
        return Placement()
    return Placement(devices, layout.layers, layout.cpu_experts, layout.split)


def _flags(layout: Layout) -> str:
    layers = f"--gpu-layers {'all' if layout.layers < 0 else layout.layers}"
    return f"{layers} --n-cpu-moe {layout.cpu_experts}" if layout.cpu_experts else layers


def _of_layers(layout: Layout, model: Footprint) -> str:
    return f" (it has {len(model.layers)}, counting the output)" if layout.layers >= 0 else ""
