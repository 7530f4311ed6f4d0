import shutil
import struct

import gguf
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from specdec_cli._errors import BadInput
from specdec_cli.models.gguf._cache_size import kv_bytes_per_token
from specdec_cli.models.gguf._header import read_header
from tests.support import tiny_models
from tests.support.tiny_models import CHATML, write_tiny_model


def test_the_header_agrees_with_the_reference_reader(tiny):
    header, reader = read_header(tiny), gguf.GGUFReader(tiny)
    assert (header.name, header.architecture, header.quant) == ("tiny", "llama", "Q8_0")
    assert (header.trained_context, header.chat_template) == (2048, CHATML)
    assert header.size_bytes == tiny.stat().st_size
    assert header.parameters == sum(tensor.n_elements for tensor in reader.tensors)
    assert [t.decode() for t in header.tokens] == reader.fields["tokenizer.ggml.tokens"].contents()


@pytest.mark.parametrize(("kind", "layers"), [("llama", 2), ("hybrid", 1), ("recurrent", 0)])
def test_only_attention_layers_count_towards_the_cache(tmp_path, kind, layers):
    header = read_header(write_tiny_model(tmp_path / "m.gguf", kind))
    assert header.kv_bytes_per_token == layers * tiny_models.KV_HEADS * tiny_models.HEAD * 2 * 2


@pytest.mark.parametrize(
    ("keys", "values_cached"),
    [
        ({}, 6 * 4 * 1024),
        ({"attention.sliding_window_pattern": 3}, 4 * (4 * 512 + 2 * 1024)),
        (
            {
                "attention.sliding_window_pattern": (True, True, False, True, True, False),
                "attention.head_count_kv": (16, 16, 4, 16, 16, 4),
            },
            4 * 16 * 512 + 2 * 4 * 1024,
        ),
        ({"attention.shared_kv_layers": 2}, 4 * 4 * 1024),
        ({"full_attention_interval": 5, "nextn_predict_layers": 1}, 2 * 4 * 1024),
    ],
)
def test_each_layer_counts_with_its_own_shape(keys, values_cached):
    shape = {"block_count": 6, "attention.head_count": 32, "attention.head_count_kv": 4}
    for part in ("key", "value"):
        shape |= {f"attention.{part}_length": 512, f"attention.{part}_length_swa": 256}
    metadata = {f"x.{key}": value for key, value in (shape | keys).items()}
    assert kv_bytes_per_token(metadata, "x", head_only=False) == 2 * values_cached


def test_the_fingerprint_follows_the_weights_and_not_the_file(tmp_path, tiny):
    copy = shutil.copyfile(tiny, tmp_path / "copy.gguf")
    other = write_tiny_model(tmp_path / "other.gguf", quant="Q8_0", seed=1)
    assert read_header(copy).fingerprint == read_header(tiny).fingerprint
    assert read_header(other).fingerprint != read_header(tiny).fingerprint


def test_shards_are_added_up_and_a_missing_one_is_named(tmp_path, tiny):
    first = write_tiny_model(tmp_path / "m.gguf", shards=3)
    shards, header = sorted(tmp_path.glob("*.gguf")), read_header(first)
    assert (header.name, header.parameters) == ("m", read_header(tiny).parameters)
    assert header.size_bytes == sum(shard.stat().st_size for shard in shards)
    with pytest.raises(BadInput, match="first one, m-00001-of-00003"):
        read_header(shards[1])
    shards[2].unlink()
    with pytest.raises(BadInput, match=r"m-00003-of-00003\.gguf is missing"):
        read_header(first)


def one_key(value):
    return b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k" + value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "Git LFS pointer"),
        (b'\x10\0\0\0\0\0\0\0{"a"', "safetensors"),
        (b"plain words", "not a GGUF file"),
        (b"GGUF" + struct.pack("<IQQ", 9, 0, 0), "version 9"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 1), "corrupt: it claims"),
        (one_key(struct.pack("<IIQ", 9, 8, 2**40)), "corrupt: it claims"),
        (one_key(struct.pack("<IQ", 8, 2**62)), "corrupt: its header claims"),
        (one_key(struct.pack("<IIQQ", 9, 8, 1, 2**62)), "corrupt: its header claims"),
        (one_key(struct.pack("<II", 4, 0)), "without weights"),
    ],
)
def test_a_file_that_is_no_model_says_what_it_is(tmp_path, content, message):
    (tmp_path / "m.gguf").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        read_header(tmp_path / "m.gguf")


@pytest.mark.parametrize("kept", [4, 20, 2000, 50_000, -1])
def test_a_truncated_file_is_refused(tmp_path, tiny, kept):
    (tmp_path / "m.gguf").write_bytes(tiny.read_bytes()[:kept])
    with pytest.raises(BadInput, match="is truncated"):
        read_header(tmp_path / "m.gguf")


@pytest.mark.parametrize(("name", "message"), [("absent", "does not exist"), (".", "is a folder")])
def test_a_path_that_is_no_file_says_why(tmp_path, name, message):
    with pytest.raises(BadInput, match=message):
        read_header(tmp_path / name)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"general.architecture": "eagle3"}, "only a draft head .EAGLE-3."),
        ({"general.architecture": "clip"}, "mmproj"),
        ({"general.type": "adapter"}, "LoRA adapter"),
    ],
)
def test_companion_files_are_refused_by_name(tmp_path, metadata, message):
    with pytest.raises(BadInput, match=message):
        read_header(write_tiny_model(tmp_path / "m.gguf", metadata=metadata))


def test_mtp_layers_are_refused_only_without_their_model(tmp_path):
    def with_mtp_layer(path):
        renamed = path.read_bytes().replace(b"blk.1.attn_output.", b"blk.1.nextn.hnorm.")
        path.write_bytes(renamed)
        return path

    assert read_header(with_mtp_layer(write_tiny_model(tmp_path / "whole.gguf"))).parameters
    head = with_mtp_layer(write_tiny_model(tmp_path / "head.gguf", without=("blk.0.",)))
    assert read_header(head, head_allowed=True).head_only == "MTP"
    with pytest.raises(BadInput, match="only a draft head"):
        read_header(head)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 6000), st.integers(0, 255)), min_size=1, max_size=3))
def test_any_damage_gives_a_header_or_our_error(tmp_path, tiny, changes):
    content = bytearray(tiny.read_bytes())
    for place, byte in changes:
        content[place] = byte
    (tmp_path / "m.gguf").write_bytes(content)
    try:
        assert read_header(tmp_path / "m.gguf").trained_context > 0
    except BadInput as error:
        assert "m.gguf" in str(error)


def test_each_tensors_bytes_are_those_that_the_gguf_package_reads(tmp_path):
    path = write_tiny_model(tmp_path / "model.gguf", quant="Q8_0")
    expected = {tensor.name: tensor.n_bytes for tensor in gguf.GGUFReader(path).tensors}
    assert read_header(path).tensor_bytes == expected
