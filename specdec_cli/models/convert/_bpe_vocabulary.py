"""Turns a byte-level BPE tokenizer.json into GGUF metadata."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf

from specdec_cli._errors import BadInput
from specdec_cli.models.convert._refusal import Unconvertible
from specdec_cli.models.convert._safetensors import read_json

_LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_BYTES = {"type": "ByteLevel", "add_prefix_space": False}
# llama.cpp has the splitting rules built in, by name. Each name stands for these steps, and
# for whether a word that is itself a token skips the merges.
_PRE_TOKENIZERS: dict[str, tuple[list[dict[str, object]], bool]] = {
    "smollm": ([{"type": "Digits", "individual_digits": True}, _BYTES], False),
    "gpt-2": ([_BYTES], False),
    "llama-bpe": (
        [
            {"type": "Split", "pattern": {"Regex": _LLAMA3_SPLIT}, "behavior": "Isolated"},
            {**_BYTES, "use_regex": False},
        ],
        True,
    ),
}


@dataclass(frozen=True)
class Vocabulary:
    pre_tokenizer: str
    tokens: list[str]
    kinds: list[gguf.TokenType]
    special: gguf.SpecialVocab

    def add_to(self, writer: gguf.GGUFWriter) -> None:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(self.pre_tokenizer)
        writer.add_token_list(self.tokens)
        writer.add_token_types(self.kinds)
        self.special.add_to_gguf(writer, quiet=True)


def read_vocabulary(folder: Path, size: int, label: str) -> Vocabulary:
    """The tokenizer in `folder`, padded to the `size` rows of the embedding."""
    tokenizer = read_json(folder / "tokenizer.json")
    try:
        pre_tokenizer = _pre_tokenizer_name(tokenizer)
        if pre_tokenizer is None:
            raise Unconvertible(
                f"Cannot convert {label}: its tokenizer is not one of the byte-level BPE kinds "
                f"known here ({', '.join(_PRE_TOKENIZERS)})"
            )
        entries = _entries(tokenizer)
        if not all(0 <= index < size for index in entries):
            raise ValueError(f"it has token ids beyond the model's {size} rows")
        special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=size)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise BadInput(
            f"Cannot read the tokenizer of {label}: {error}. Download it again."
        ) from None
    # Left unsaid, llama.cpp would choose by the pre-tokenizer's name.
    special.add_special_token.setdefault("bos", False)
    rows = [entries.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED)) for index in range(size)]
    return Vocabulary(pre_tokenizer, [row[0] for row in rows], [row[1] for row in rows], special)


def _entries(tokenizer: dict[str, Any]) -> dict[int, tuple[str, gguf.TokenType]]:
    entries = {
        index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()
    }
    for added in tokenizer.get("added_tokens") or ():
        kind = gguf.TokenType.CONTROL if added.get("special") else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = added["content"], kind
    return entries


def _pre_tokenizer_name(tokenizer: dict[str, Any]) -> str | None:
    model = tokenizer["model"]
    if model.get("type") != "BPE" or model.get("byte_fallback") or tokenizer.get("normalizer"):
        return None
    outer = tokenizer.get("pre_tokenizer") or {}
    steps = outer.get("pretokenizers", [outer])
    for name, (known, skips_merges) in _PRE_TOKENIZERS.items():
        if (
            len(steps) == len(known)
            and all(map(_same_step, steps, known))
            and bool(model.get("ignore_merges")) == skips_merges
        ):
            return name
    return None


def _same_step(step: dict[str, object], known: dict[str, object]) -> bool:
    # trim_offsets moves only the character offsets, which are not used.
    defaults = {"use_regex": True, "invert": False}
    return {**defaults, **step, "trim_offsets": None} == {**defaults, **known, "trim_offsets": None}
