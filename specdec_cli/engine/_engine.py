"""Loads a target and its drafts once, and runs generations on them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, Self

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.backend import _kernels, _library
from specdec_cli.backend._calibration import Calibrator
from specdec_cli.backend._calibration_cache import Calibration
from specdec_cli.backend._context import Context
from specdec_cli.backend._cores import usable_cores
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.backend._weights import Weights
from specdec_cli.config._settings import Settings
from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._ending import Ending
from specdec_cli.decoding._loop import decode
from specdec_cli.decoding._protocols import Model
from specdec_cli.decoding._records import Round
from specdec_cli.drafting._draft_model import DraftModel
from specdec_cli.engine._files import Sources, find_files
from specdec_cli.engine._placement import place_models
from specdec_cli.engine._strategy import policy_for, rule_for
from specdec_cli.models.gguf._header import Header
from specdec_cli.prompting._encoder import PromptEncoder
from specdec_cli.prompting._messages import Message


@dataclass(frozen=True)
class Loaded:
    model: LlamaModel
    calibration: Calibration


class Engine:
    """`arms` share their target and placement, and may differ in how they speculate."""

    def __init__(self, arms: Sequence[Settings], reporter: Reporter) -> None:
        self._arms = arms
        self._shared = shared = arms[0]
        self._reporter = reporter
        self.placement, self.draft_placement = place_models(shared, reporter)
        self.threads = shared.threads or usable_cores()
        self.target_file, self.draft_files = find_files(arms, reporter)
        self.tokenizer = Tokenizer(self.target_file.path)
        self._encoder = PromptEncoder(
            self.tokenizer,
            self.target_file.chat_template,
            reporter,
            context=self.target_file.trained_context,
        )
        self.context = 0
        self._weights = Weights(self.target_file, self.placement, reporter, mmap=shared.mmap)
        self._targets: dict[bool, Loaded] = {}
        self._drafts: dict[Sources, Loaded] = {}
        self._notice_once = functools.cache(reporter.notice)
        self._cleanup = ExitStack()
        self._cleanup.callback(self._weights.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._cleanup.close()

    def encode(self, messages: Sequence[Message], settings: Settings) -> list[int]:
        return self._encoder.encode(
            messages, system=settings.system, raw=settings.raw, variables=settings.template_vars
        )

    def load(self, longest_prompt: int) -> None:
        """Refuse a prompt that cannot fit, then load and calibrate."""
        answer = max(arm.max_tokens for arm in self._arms)
        trained = self.target_file.trained_context
        if self._shared.ctx and self._shared.ctx > trained:
            self._reporter.notice(f"--ctx is cut to the {trained} tokens that the target knows.")
        self.context = min(self._shared.ctx or longest_prompt + answer, trained)
        self._check_fits(longest_prompt)
        self.target(self._shared)
        for sources in self.draft_files:
            self._drafts[sources] = self._load_draft(self.draft_files[sources])

    def run(
        self,
        prompt: Sequence[int],
        settings: Settings,
        *,
        predicted: Sequence[int] = (),
        wrap: Callable[[Model], Model] | None = None,
    ) -> Iterator[Round]:
        """Nothing carries over from earlier runs but the target's reading of the same prompt."""
        self._check_fits(len(prompt))
        target = self.target(settings)
        ends = self.tokenizer.ends
        rule = rule_for(settings, ends)
        draft = self.draft_model(settings, rule) if settings.uses_draft_model else None
        policy = policy_for(settings, draft, target.calibration.costs, ends, predicted)
        room = self.context - len(prompt)
        ending = Ending(self.tokenizer.piece, ends, settings.stop, settings.max_tokens, room)
        return decode(wrap(target.model) if wrap else target.model, prompt, policy, rule, ending)

    def read_prompt(self, prompt: Sequence[int], settings: Settings) -> None:
        """Prefill ahead of `run`, with progress shown."""
        with self._reporter.task(f"Reading {len(prompt)} tokens", len(prompt)) as advance:
            self.target(settings).model.start(prompt, advance)

    def forget_prompt(self) -> None:
        for target in self._targets.values():
            target.model.reset()

    def target(self, settings: Settings) -> Loaded:
        if settings.bit_exact not in self._targets:
            calibrator = Calibrator(self._weights, self.threads, self._reporter)
            calibration = calibrator.for_target(
                bit_exact=settings.bit_exact, kernels=settings.kernels
            )
            if settings.bit_exact and not calibration.exact_widths:
                self._reporter.notice(
                    f"No configuration is bit-exact for {self.target_file.name} on "
                    f"{self.placement}: the output may differ from plain decoding's."
                )
            self._targets[settings.bit_exact] = self._open(self._weights, calibration)
        return self._targets[settings.bit_exact]

    def draft_model(self, settings: Settings, rule: Exact) -> DraftModel:
        file, loaded = self.draft_files[settings.draft], self._drafts[settings.draft]
        loaded.model.reset()
        outgrown = (
            f"The draft {file.name} was trained for {file.trained_context} tokens of context; "
            "the target carries on without it."
        )
        return DraftModel(
            loaded.model,
            loaded.calibration.costs,
            rule,
            context=file.trained_context,
            target_vocabulary=self.tokenizer.size,
            on_outgrown=lambda: self._notice_once(outgrown),
        )

    def bit_exact(self, settings: Settings) -> bool:
        return self.target(settings).calibration.exact_widths is not None

    @property
    def exactness_slows_plain(self) -> bool:
        """Whether a single token takes other kernels than it would with stock settings."""
        calibration = self.target(self._shared).calibration
        widths = calibration.exact_widths
        fastest = (_kernels.NATIVE.name, _kernels.FLASH.name)
        return widths is not None and (widths[0] > 1 or calibration.kernels not in fastest)

    def cost_curve(self) -> dict[int, float]:
        return dict(self.target(self._shared).calibration.costs.by_width)

    def draft_name(self, settings: Settings) -> str:
        if settings.uses_draft_model:
            return self.draft_files[settings.draft].name
        return settings.draft[0]

    def describe(self) -> dict[str, Any]:
        calibration = self.target(self._shared).calibration
        return {
            "target": _identity(self.target_file),
            "drafts": [_identity(file) for file in self.draft_files.values()],
            "build": _library.build(),
            "device": str(self.placement),
            "threads": self.threads,
            "kernels": calibration.kernels,
            "widths": list(calibration.exact_widths or ()),
            "left_to_llama_cpp": list(calibration.left_to_llama_cpp),
            "striped": False,  # Kept for scripts that read it.
        }

    def _check_fits(self, prompt_tokens: int) -> None:
        if prompt_tokens < self.context:
            return
        trained = self.target_file.trained_context
        limit = (
            f"{self.target_file.name} was trained for {trained}. Shorten the prompt."
            if trained <= prompt_tokens
            else f"the context holds {self.context}, the answer included. Raise --ctx."
        )
        raise BadInput(f"The prompt has {prompt_tokens} tokens, but {limit}")

    def _load_draft(self, file: Header) -> Loaded:
        if (file.fingerprint, self.draft_placement) == (
            self.target_file.fingerprint,
            self.placement,
        ):
            return self._open(self._weights, self.target(self._shared).calibration)
        weights = Weights(file, self.draft_placement, self._reporter, mmap=self._shared.mmap)
        self._cleanup.callback(weights.close)
        calibrator = Calibrator(weights, self.threads, self._reporter)
        return self._open(weights, calibrator.for_draft(kernels=self._shared.kernels))

    def _open(self, weights: Weights, calibration: Calibration) -> Loaded:
        kernels = _kernels.BY_NAME[calibration.kernels]
        context = Context(weights, kernels, self.context, self.threads)
        self._cleanup.enter_context(closing(context))
        return Loaded(LlamaModel(context, calibration.exact_widths), calibration)


def _identity(file: Header) -> dict[str, Any]:
    return {key: getattr(file, key) for key in ("name", "quant", "size_bytes", "fingerprint")}
