"""The error for a checkpoint that is sound, but not of a kind that is converted here."""

from collections.abc import Sequence

from specdec_cli._errors import BadInput


class Unconvertible(BadInput):
    def __init__(self, cause: str, ready_made: Sequence[str] = ()) -> None:
        """`ready_made` names repositories that hold the same model as GGUF."""
        self.cause = cause
        remedy = "Use a ready-made GGUF, or convert it with llama.cpp's convert_hf_to_gguf.py."
        if ready_made:
            remedy = f"Use a ready-made GGUF. The hub lists these: {', '.join(ready_made)}"
        super().__init__(f"{cause}.\n{remedy}")
