"""The tokens of one call to llama.cpp."""

from collections.abc import Sequence
from typing import NamedTuple

from specdec_cli.backend._library import llama


class Span(NamedTuple):
    """One sequence's part of a call."""

    slot: int
    tokens: Sequence[int]
    position: int  # Of the first token.
    rows: int  # How many of the last tokens give logits.


class TokenBatch:
    def __init__(self, context: int, vocabulary: int) -> None:
        self._context, self._vocabulary = context, vocabulary
        self._handle = llama.llama_batch_ext_init(context)
        self._position = (llama.llama_pos * 1)()

    def fill(self, spans: Sequence[Span]) -> None:
        batch, position = self._handle, self._position
        llama.llama_batch_ext_clear(batch)
        for span in spans:
            first_row = len(span.tokens) - span.rows
            for offset, token in enumerate(span.tokens):
                # A target with a padded vocabulary can pick a token that its draft lacks.
                known = token if token < self._vocabulary else 0
                index = llama.llama_batch_ext_add_token(batch, span.slot, known)
                position[0] = span.position + offset
                llama.llama_batch_ext_set_pos(batch, index, position)
                if offset >= first_row:
                    llama.llama_batch_ext_set_output_logits(batch, index, True)

    def process(self) -> int:
        """Run the call, and return llama.cpp's status."""
        kind = llama.LLAMA_PROCESS_TYPE_DECODE
        return int(llama.llama_process(self._context, kind, self._handle))

    def close(self) -> None:
        llama.llama_batch_ext_free(self._handle)
