"""Converts a safetensors checkpoint to GGUF, without torch and in bounded memory."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import gguf
import numpy as np
from numpy.typing import NDArray

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._reporter import Advance, Reporter
from specdec_cli._storage import replacing
from specdec_cli.backend._quantize import QUANTS, quantize
from specdec_cli.models._space import require_space
from specdec_cli.models.convert._bpe_vocabulary import Vocabulary, read_vocabulary
from specdec_cli.models.convert._config import Config, read_config
from specdec_cli.models.convert._metadata import Sampling, add_hyperparameters, read_sampling
from specdec_cli.models.convert._refusal import Unconvertible
from specdec_cli.models.convert._safetensors import Tensor, cast, read_tensors

_FLOAT_TYPES = {
    "F32": gguf.LlamaFileType.ALL_F32,
    "F16": gguf.LlamaFileType.MOSTLY_F16,
    "BF16": gguf.LlamaFileType.MOSTLY_BF16,
}
_ROTATED = ("attn_q.weight", "attn_k.weight")
_METADATA_ALLOWANCE = 16 * 2**20


@dataclass(frozen=True)
class _Checkpoint:
    name: str
    config: Config
    vocabulary: Vocabulary
    sampling: Sampling
    tensors: dict[str, Tensor]  # by GGUF name


def check_convertible(folder: Path, quant: str, label: str) -> None:
    """Refuse what conversion would refuse, from the small files alone."""
    _check_quant(quant, label)
    read_vocabulary(folder, read_config(folder, label).vocab_size, label)


def convert(folder: Path, quant: str, destination: Path, *, name: str, reporter: Reporter) -> None:
    """Make `destination` from the checkpoint in `folder`, unless another process just has."""
    _check_quant(quant, name)
    config = read_config(folder, name)
    vocabulary = read_vocabulary(folder, config.vocab_size, name)
    tensors = _matched_tensors(folder, config, name)
    checkpoint = _Checkpoint(name, config, vocabulary, read_sampling(folder), tensors)
    try:
        with _sole_writer(destination, reporter):
            if not destination.exists():
                _produce(checkpoint, quant, destination, reporter)
    except OSError as error:
        raise EnvironmentFailure(
            f"Cannot write {destination}: {error.strerror or error}. "
            "Free some space, or set SPECDEC_HOME to a writable folder on a larger disk."
        ) from error


def _check_quant(quant: str, label: str) -> None:
    if quant not in (*_FLOAT_TYPES, *QUANTS):
        raise BadInput(
            f"Cannot convert {label} to {quant}. Choose from {', '.join((*_FLOAT_TYPES, *QUANTS))}."
        )


def _matched_tensors(folder: Path, config: Config, label: str) -> dict[str, Tensor]:
    stored = read_tensors(folder)
    if config.num_hidden_layers > len(stored):
        raise BadInput(f"{label} has too few tensors for its config.json. Download it again.")
    matched = {}
    for gguf_name, (name, shape) in config.tensors().items():
        if name not in stored or stored[name].shape != shape:
            raise Unconvertible(
                f"{label} lacks the tensor {name} of shape {shape}, which its config.json calls for"
            )
        matched[gguf_name] = stored.pop(name)
    # Some checkpoints save a copy of the tied embedding, or the rotary table.
    unused = [name for name in stored if not name.endswith(("lm_head.weight", ".inv_freq"))]
    if unused:
        raise Unconvertible(f"Cannot convert the tensor {unused[0]} of {label}")
    return matched


@contextmanager
def _sole_writer(destination: Path, reporter: Reporter) -> Iterator[None]:
    destination.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{destination}.lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        with reporter.task(f"Waiting for another process to make {destination.name}"):
            lock.acquire()
    try:
        # With the lock held, any partial file is from a process that was killed.
        for stale in destination.parent.glob(f"{glob.escape(destination.name)}.*.partial"):
            stale.unlink()
        yield
    finally:
        lock.release()


def _produce(checkpoint: _Checkpoint, quant: str, destination: Path, reporter: Reporter) -> None:
    # Quantizing starts from the stored precision, so that values are rounded only once.
    precision = quant if quant in _FLOAT_TYPES else checkpoint.tensors["token_embd.weight"].dtype
    values = sum(tensor.size for tensor in checkpoint.tensors.values())
    float_bytes = values * _value_bytes(precision)
    quantized_bytes = 0 if quant == precision else values * 17 // 16  # Q8_0 is the largest
    require_space(
        destination.parent,
        float_bytes + quantized_bytes + _METADATA_ALLOWANCE,
        purpose=f"Converting {checkpoint.name}",
        variable="SPECDEC_HOME",
    )
    with replacing(destination) as scratch:
        floats = scratch if quant == precision else scratch.with_suffix(".floats.partial")
        try:
            with reporter.task(f"Converting {checkpoint.name}", float_bytes, "bytes") as advance:
                _write_header(checkpoint, precision, floats)
                _append_tensors(checkpoint, precision, floats, advance)
            if floats != scratch:
                with reporter.task(f"Quantizing {checkpoint.name} to {quant}"):
                    quantize(floats, scratch, quant)
        finally:
            if floats != scratch:
                floats.unlink(missing_ok=True)


def _value_bytes(precision: str) -> int:
    return 4 if precision == "F32" else 2


def _precision_of(tensor: Tensor, precision: str) -> str:
    """llama.cpp multiplies by norm weights in F32 only."""
    return "F32" if len(tensor.shape) == 1 else precision


def _write_header(checkpoint: _Checkpoint, precision: str, path: Path) -> None:
    config = checkpoint.config
    writer = gguf.GGUFWriter(path, config.architecture.gguf_name)
    writer.add_name(checkpoint.name)
    writer.add_file_type(_FLOAT_TYPES[precision])
    add_hyperparameters(writer, config)
    checkpoint.sampling.add_to(writer)
    checkpoint.vocabulary.add_to(writer)

    if (divisors := config.rope_divisors()) is not None:
        writer.add_tensor_info("rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes)
    for name, tensor in checkpoint.tensors.items():
        kind = _precision_of(tensor, precision)
        size = tensor.size * _value_bytes(kind)
        writer.add_tensor_info(
            name, tensor.shape, np.dtype("f4"), size, raw_dtype=gguf.GGMLQuantizationType[kind]
        )
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    finally:
        writer.close()


def _append_tensors(checkpoint: _Checkpoint, precision: str, path: Path, advance: Advance) -> None:
    """Write the tensors in slabs. GGUFWriter takes only whole ones, which can be gigabytes."""
    config = checkpoint.config
    with path.open("ab") as file:

        def align() -> None:
            file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))

        align()
        if (divisors := config.rope_divisors()) is not None:
            file.write(divisors.tobytes())
            align()
        for name, tensor in checkpoint.tensors.items():
            rotated = config.architecture.interleaves_rope and name.endswith(_ROTATED)
            for slab in tensor.slabs(config.head_size if rotated else 1):
                rows = _interleave_halves(slab, config.head_size) if rotated else slab
                advance(file.write(cast(rows, tensor.dtype, _precision_of(tensor, precision)).data))
            align()


def _interleave_halves(rows: NDArray[Any], head_size: int) -> NDArray[Any]:
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    halves = rows.reshape(-1, 2, head_size // 2, rows.shape[1])
    return halves.swapaxes(1, 2).reshape(rows.shape)
