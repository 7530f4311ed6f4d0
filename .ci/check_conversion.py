"""Compares specdec's conversion of a checkpoint with llama.cpp's own convert_hf_to_gguf.py.

    python .ci/check_conversion.py CHECKPOINT LLAMA_CPP PYTHON

LLAMA_CPP is llama.cpp's source, and PYTHON an interpreter with torch, transformers and
sentencepiece. Both copies are written unquantized into TMPDIR. It is not part of .ci/run.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gguf
import llama_cpp
import numpy as np

from specdec_cli._reporter import SilentReporter
from specdec_cli.models.convert._convert import convert

# These describe the file, and llama.cpp computes nothing from them.
LABELS = ("name", "type", "basename", "finetune", "size_label", "quantization_version")
# Each key's value in our file and in theirs, where the two are known to differ.
ALLOWED = {
    # Their converter recognises a tokenizer by a hash of its output, and so takes Llama 3's without
    # a BOS token for Smaug's, which lacks `ignore_merges`. The tokens show which is right.
    "tokenizer.ggml.pre": [("llama-bpe", "smaug-bpe")],
    "tokenizer.ggml.add_bos_token": [(False, None)],
    # This is llama.cpp's default for byte-level BPE.
    "tokenizer.ggml.add_space_prefix": [(None, False)],
    # This affects only llama_detokenize, which specdec does not call.
    "tokenizer.ggml.clean_spaces": [(None, True), (None, False)],
}
TEXTS = (
    Path(__file__).read_text(encoding="utf-8"),
    "It's 3.14159, isn't it? WE'VE 1234567 of them.\r\n\n\n\t  Done   ",
    "潮汐是由月球引起的。 Приливы. Gezeiten, größer. 🌊🌕 👩‍🔬",
    "<|im_start|>assistant\n<think>\n</think>\n<tool_call>{}</tool_call><|im_end|>",
    "Tôi làm việc ở Việt Nam.",
)
TOKENIZE = """
import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
print(json.dumps([tokenizer.encode(text) for text in json.load(sys.stdin)]))
"""


def metadata_differences(ours: gguf.GGUFReader, theirs: gguf.GGUFReader) -> Iterator[str]:
    ignored = {"GGUF.kv_count", *(f"general.{label}" for label in LABELS)}
    keys = sorted((ours.fields.keys() | theirs.fields.keys()) - ignored)
    print(f"Comparing {len(keys)} keys")
    for key in keys:
        fields = [file.fields.get(key) for file in (ours, theirs)]
        mine, other = (field and (field.types, field.contents()) for field in fields)
        if mine == other:
            continue
        difference = f"{key}: ours is {mine!s:.200}, theirs is {other!s:.200}"
        if (mine and mine[1], other and other[1]) in ALLOWED.get(key, ()):
            print(f"Allowed: {difference}")
        else:
            yield difference


def tensor_differences(ours: gguf.GGUFReader, theirs: gguf.GGUFReader) -> Iterator[str]:
    mine, other = ({tensor.name: tensor for tensor in file.tensors} for file in (ours, theirs))
    print(f"Comparing {len(other)} tensors")
    for name in sorted(mine.keys() ^ other.keys()):
        yield f"Only one file has {name}"
    for name in sorted(mine.keys() & other.keys()):
        same_type = mine[name].tensor_type == other[name].tensor_type
        if not (same_type and np.array_equal(mine[name].data, other[name].data)):
            yield f"{name} differs"


def token_differences(ours: Path, theirs: Path, checkpoint: Path, python: str) -> Iterator[str]:
    """Where the two files disagree, the checkpoint's own tokenizer decides."""
    command = [python, "-c", TOKENIZE, checkpoint]
    expected = json.loads(subprocess.check_output(command, input=json.dumps(TEXTS).encode()))
    mine, other = (
        llama_cpp.Llama(str(path), vocab_only=True, verbose=False) for path in (ours, theirs)
    )
    print(f"Comparing {sum(map(len, expected))} tokens")
    for text, tokens in zip(TEXTS, expected, strict=True):
        got, reference = (model.tokenize(text.encode(), special=True) for model in (mine, other))
        if got == reference:
            continue
        if got == tokens:
            print(f"Allowed: only ours has Transformers' tokens for {text:.40}")
        else:
            yield f"Ours has other tokens for {text:.40}"


def main(checkpoint: Path, source: Path, python: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.gguf"), Path(folder, "theirs.gguf")
        convert(checkpoint, "BF16", ours, name="model", reporter=SilentReporter())
        converter = [python, source / "convert_hf_to_gguf.py", checkpoint]
        subprocess.run([*converter, "--outtype", "bf16", "--outfile", theirs], check=True)
        files = gguf.GGUFReader(ours), gguf.GGUFReader(theirs)
        differences = [
            *metadata_differences(*files),
            *tensor_differences(*files),
            *token_differences(ours, theirs, checkpoint, python),
        ]
    print("\n".join(differences) or "The conversions agree.")
    return bool(differences)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]))
