"""The prompt for filling in the middle of a text, laid out token for token as by llama-server."""

from collections.abc import Sequence

from specdec_cli._errors import BadInput
from specdec_cli.config._settings import Request
from specdec_cli.engine.loading._files import ModelFiles

# llama-server keeps one of its batches around the cursor: three quarters before, and one after.
_WINDOW = 2048
_ANSWER_ROOM = 256


class InfillPrompt:
    """The layout is `[repository, other files, this file's name] PRE prefix SUF suffix MID`."""

    def __init__(self, files: ModelFiles) -> None:
        self._files, self._tokenizer = files, files.tokenizer
        self._markers = files.tokenizer.infill_tokens
        self.shortened: list[str] = []  # The keys of /infill whose text did not fit.
        if not self._markers.keys() >= {"pre", "suf", "mid"}:
            raise BadInput(
                f"{files.target.name} has no tokens for filling in the middle. "
                "Serve a model that was trained for it, such as Qwen2.5-Coder."
            )

    def whole(self, prefix: str | list[int], suffix: str) -> list[int]:
        """Returns the prompt with nothing left out, even if the context cannot hold it."""
        text = suffix + prefix if isinstance(prefix, str) else suffix
        if len(text) > self._files.context_limit:  # It refuses a huge text quickly.
            self._files.encode([{"role": "user", "content": text}], Request(raw=True))
        before = self._encode(prefix) if isinstance(prefix, str) else prefix
        return self._other_files([], _WINDOW) + self._around(before, self._encode(suffix))

    def windowed(
        self, prefix: str, line: str, suffix: str, chunks: Sequence[tuple[str, str]]
    ) -> list[int]:
        """Returns the prompt with what is near the cursor, and the last `chunks` that fit.

        `line` is the start of the cursor's line, and a chunk is a file's name and some text.
        """
        limit = self._files.context_limit
        window = min(_WINDOW, limit * 3 // 4)
        current = self._end_of("prompt", line, limit, special=True)
        before = self._end_of("input_prefix", prefix, 3 * (window // 4))
        room = max(window // 4 - 2 - len(current), 0)
        after = self._encode(suffix[: self._most_characters(room)])
        self.shortened += ["input_suffix"] if len(after) > room else []
        others = self._other_files(chunks, max(limit - window - _ANSWER_ROOM, 0))
        return others + self._around(before + current, after[:room])

    def _around(self, before: list[int], after: list[int]) -> list[int]:
        tokenizer, markers = self._tokenizer, self._markers
        bos = [tokenizer.bos] if tokenizer.adds_bos and tokenizer.bos is not None else []
        return [*bos, markers["pre"], *before, markers["suf"], *after, markers["mid"]]

    def _other_files(self, chunks: Sequence[tuple[str, str]], room: int) -> list[int]:
        tokens = self._heading("sep", "filename")
        for name, text in reversed(chunks):
            if len(tokens) > room:
                break
            heading = self._heading("sep", name) or self._encode("\n\n--- snippet ---\n\n")
            tokens = heading + self._encode(text[-self._most_characters(room) :]) + tokens
        if chunks and len(tokens) > room:
            self.shortened.append("input_extra")
        tokens = self._heading("rep", "myproject") + tokens
        return tokens[max(len(tokens) - room, 0) :]

    def _heading(self, marker: str, name: str) -> list[int]:
        if marker not in self._markers:
            return []
        return [self._markers[marker], *self._encode(name + "\n")]

    def _end_of(self, key: str, text: str, room: int, *, special: bool = False) -> list[int]:
        tokens = self._tokenizer.encode(text[-self._most_characters(room) :], special=special)
        self.shortened += [key] if len(tokens) > room else []
        return tokens[max(len(tokens) - room, 0) :]

    def _most_characters(self, tokens: int) -> int:
        """A text of this length has more than `tokens` tokens, so the rest need not be read."""
        return (tokens + 2) * self._tokenizer.longest_piece

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, special=False)
