"""How many bytes of its weights a model reads for each token. That decides which drafts pay."""

import re

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.models._reference import DEFAULT_QUANTS, HubReference, parse_reference
from specdec_cli.models.convert._safetensors import weight_files
from specdec_cli.models.gguf._header import Header
from specdec_cli.models.hub._cache import offline_by_variable
from specdec_cli.models.hub._selection import gguf_models, quant_of, select_gguf

# As in Qwen3-8B. Of Qwen3-30B-A3B, the last is what counts.
_PARAMETERS = re.compile(r"[-_]A?(\d+(?:\.\d+)?)([BM])(?![A-Z0-9])", re.IGNORECASE)
_SCALE_BITS = 0.7  # What a quantization spends on scales, for each weight.


def active_bytes(model: Header) -> int:
    """The model's size without its idle experts, and without embeddings that are only looked up."""
    used, experts = (
        model.metadata.get(f"{model.architecture}.expert_{key}") for key in ("used_count", "count")
    )
    share = used / experts if isinstance(used, int) and isinstance(experts, int) and experts else 1
    tables = ["per_layer_token_embd.weight"]
    if "output.weight" in model.tensors:  # Otherwise the embedding is the output matrix too.
        tables.append("token_embd.weight")
    unread = sum(model.tensor_bytes.get(name, 0) for name in tables) + (1 - share) * sum(
        size for name, size in model.tensor_bytes.items() if "_exps." in name
    )
    return max(int(model.size_bytes - unread), 1)


def expected_active_bytes(source: str, *, offline: bool, reporter: Reporter) -> int:
    """An estimate for a model that is not on disk: from its name, or else its files' sizes."""
    reference = parse_reference(source)
    quant = reference.quant or quant_of(source) or DEFAULT_QUANTS["target"][0]
    bits = int(digits[0]) if (digits := re.search(r"\d+", quant)) else 4
    weight_bytes = (bits + _SCALE_BITS) / 8
    if not isinstance(reference, HubReference):
        stored = sum(path.stat().st_size for path in weight_files(reference.path) if path.exists())
    elif counts := _PARAMETERS.findall(reference.repo):
        count, unit = counts[-1]
        return max(int(float(count) * (1e9 if unit in "Bb" else 1e6) * weight_bytes), 1)
    elif offline or offline_by_variable():
        raise BadInput(
            f"{source} is not on disk, and its name does not give its size.\n"
            "Run this without --offline and HF_HUB_OFFLINE, or `specdec pull` it first."
        )
    else:
        from specdec_cli.models.hub._client import HubRepository

        sizes = HubRepository(reference, reporter).sizes
        if gguf_models(sizes):
            return max(sum(sizes.get(n, 0) for n in select_gguf(sizes, reference, "target")), 1)
        stored = sum(size for name, size in sizes.items() if name.endswith(".safetensors"))
    return max(int(stored / 2 * weight_bytes), 1)  # Most checkpoints have two bytes a weight.
