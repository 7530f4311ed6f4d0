"""One choice of a request, as the deltas that every API's writer works from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

from specdec_cli.chat._answer import Part
from specdec_cli.engine._generation import Generation, Step
from specdec_cli.engine.assembly._constraints import is_complete
from specdec_cli.server._preparation import Prepared

Json = dict[str, Any]
Finish = Literal["eos", "stop", "tool_calls", "length", "context"]


@dataclass(frozen=True)
class Delta:
    """What one round added to a choice."""

    choice: int
    parts: list[Part]  # Without markers and hidden thoughts.
    logprobs: list[Json]  # OpenAI's entries for the tokens of the content.
    tokens: tuple[int, ...]

    def text(self, kind: str = "content") -> str:
        return "".join(part.text for part in self.parts if part.kind == kind)


class Answer:
    def __init__(self, index: int, generation: Generation, prepared: Prepared) -> None:
        self.index, self.generation = index, generation
        self.stats = generation.stats
        self.deltas: list[Delta] = []
        self.cut_off = False  # Whether the request's `Cutoff` has ended it.
        self._prepared = prepared
        self._held: list[Json] = []  # The logprobs of tokens whose text is not released yet.
        self._last_line = ""  # With the line break before it.

    def add(self, step: Step) -> Delta:
        hidden = ("marker", "reasoning" if self._prepared.request.reasoning == "hide" else "")
        parts: list[Part] = []
        logprobs: list[Json] = []
        for at, released in enumerate(step.parts):
            if self._prepared.messages is None:
                text = self._before_cutoff(step.round.texts[at])
                released = [Part("content", text)] if text else []
            if step.round.logprobs:
                entry = self.generation.logprob_entry(step.round.logprobs[at])
                logprobs += self._of_content(entry, released)
            parts += (part for part in released if part.kind not in hidden)
            if self.cut_off:
                break
        self.deltas.append(Delta(self.index, _joined(parts), logprobs, step.round.tokens[: at + 1]))
        return self.deltas[-1]

    def text(self, kind: str = "content") -> str:
        return "".join(delta.text(kind) for delta in self.deltas)

    @property
    def logprobs(self) -> list[Json]:
        return [entry for delta in self.deltas for entry in delta.logprobs]

    @property
    def tokens(self) -> list[int]:
        return [token for delta in self.deltas for token in delta.tokens]

    @property
    def finish(self) -> Finish:
        reason = self.stats.finish_reason
        if reason == "context":
            return reason
        # A stop text can cut JSON short too, and "stop" would pass that off as whole.
        if self.cut_off or reason is None or not is_complete(self.generation.request, reason):
            return "length"
        return "tool_calls" if self.generation.answer.tool_calls and reason != "length" else reason

    @property
    def timings(self) -> Json:
        """Returns the times and counts under llama-server's names."""
        totals = self.stats
        read = len(self.generation.prompt) - totals.cached_tokens
        rate = totals.tokens_per_second
        return {
            "cache_n": totals.cached_tokens,
            "prompt_n": read,
            "prompt_ms": 1000 * totals.prefill_seconds,
            "prompt_per_token_ms": 1000 * totals.prefill_seconds / max(read, 1),
            "prompt_per_second": totals.prefill_seconds and read / totals.prefill_seconds,
            "predicted_n": len(totals.tokens),
            "predicted_ms": 1000 * totals.decode_seconds,
            "predicted_per_token_ms": rate and 1000 / rate,
            "predicted_per_second": rate,
            "draft_n": totals.total.drafted,
            "draft_n_accepted": totals.total.accepted,
        }

    def _of_content(self, entry: Json, released: list[Part]) -> list[Json]:
        """Takes a token's logprobs, and returns those of the tokens now known to be content."""
        self._held += [entry] if entry["bytes"] else []
        if not released:
            return []
        held, self._held = self._held, []
        before = 0  # The bytes that were released ahead of the content.
        for part in released:
            if part.kind == "content":
                while held and (before := before - len(held[0]["bytes"])) >= 0:
                    del held[0]
                return held
            before += len(part.text.encode())
        return []

    def _before_cutoff(self, text: str) -> str:
        cutoff, known = self._prepared.cutoff, len(self._last_line)
        if cutoff.at_once:
            self.cut_off = True
            return ""
        if cutoff.seconds and "\n" in text and self.stats.decode_seconds > cutoff.seconds:
            self.cut_off = True
        if not cutoff.indent:
            return text
        lines = self._last_line + text
        self._last_line = lines[max(lines.rfind("\n"), 0) :]
        if outdent := re.search(rf"\n[ \t]{{0,{cutoff.indent - 1}}}(?=[^ \t])", lines):
            self.cut_off = True
            return lines[known : outdent.end()]
        return text


def _joined(parts: Iterable[Part]) -> list[Part]:
    """Makes one part of each run of parts that continue each other."""
    runs = (list(run) for _, run in groupby(parts, lambda part: (part.kind, part.index)))
    return [replace(run[0], text="".join(part.text for part in run)) for run in runs]


def summary(prepared: Prepared, answers: list[Answer]) -> str:
    """Returns the end of a request's line in the log."""
    line, totals = f"{len(prepared.prompt)} prompt tokens", [each.stats for each in answers]
    if answers:
        line += (
            f" ({totals[0].cached_tokens} cached), {sum(len(each.tokens) for each in totals)} "
            f"written at {totals[0].tokens_per_second:.1f}/s, "
            f"{sum(each.total.accepted for each in totals)} of "
            f"{sum(each.total.drafted for each in totals)} guesses accepted, {answers[0].finish}"
        )
    unknown = len(prepared.body.unknown)
    return f"{line}; unknown fields ignored: {unknown}" if unknown else line
