from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli._errors import BadInput
from specdec_cli.models._reference import HubReference, LocalReference, parse_reference
from specdec_cli.models._resolve import check_sources, on_disk
from specdec_cli.models.hub._selection import quant_of


@pytest.mark.parametrize(
    ("text", "revision", "file", "quant"),
    [
        ("own/repo", "main", None, None),
        (" own/repo:q4_k_m ", "main", None, "Q4_K_M"),
        ("own/repo@v1.0:F16", "v1.0", None, "F16"),
        ("own/repo@refs/pr/3:F16", "refs/pr/3", None, "F16"),
        ("own/repo/sub/a.gguf", "main", "sub/a.gguf", None),
        ("own/repo@dev/a.GGUF", "dev", "a.GGUF", None),
        ("hf.co/own/repo:Q8_0", "main", None, "Q8_0"),
        ("hf://own/repo/a.gguf", "main", "a.gguf", None),
        ("https://huggingface.co/own/repo/resolve/v2/a.gguf?download=true", "v2", "a.gguf", None),
    ],
)
def test_hub_forms(tmp_path, text, revision, file, quant):
    assert parse_reference(text, tmp_path) == HubReference("own/repo", revision, file, quant)


@pytest.mark.parametrize(
    ("text", "path", "quant"),
    [
        ("a.gguf", "a.gguf", None),
        ("absent/a.gguf", "absent/a.gguf", None),
        ("here/absent/a.gguf", "here/absent/a.gguf", None),
        ("./own/repo:f16", "own/repo", "F16"),
        ("here/model:Q8_0", "here/model", "Q8_0"),
        ("path/to/folder:Q8_0", "path/to/folder", "Q8_0"),
        ("~/a.gguf", Path.home() / "a.gguf", None),
    ],
)
def test_local_forms(tmp_path, text, path, quant):
    (tmp_path / "here" / "model").mkdir(parents=True)
    assert parse_reference(text, tmp_path) == LocalReference(tmp_path / path, quant)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "owner/repo:QUANT"),
        ("llama3", "owner/repo:QUANT"),
        ("own/repo:", "owner/repo:QUANT"),
        ("own/repo@..:F16", "owner/repo:QUANT"),
        ("own/repo/../../a.gguf", "owner/repo:QUANT"),
        ("a.gguf:Q8_0", "Drop :Q8_0"),
        ("ftp://127.0.0.1/a.gguf", "only Hugging Face"),
        ("./absent.gguf", "does not exist"),
    ],
)
def test_faults_are_found_before_any_download(text, message):
    with pytest.raises(BadInput, match=message):
        check_sources([text])


def test_a_folder_of_gguf_files_points_to_one(tiny):
    with pytest.raises(BadInput, match=r"is a folder(?s:.*)tiny\.gguf"):
        check_sources([str(tiny.parent)])


def test_a_list_may_hold_a_path_that_is_absent_here(tiny):
    sources = ["./absent.gguf", str(tiny)]
    check_sources(sources)
    assert on_disk(sources, "target") == tiny


@pytest.mark.parametrize(
    ("name", "quant"),
    [
        ("Qwen3-8B-Q4_K_M.gguf", "Q4_K_M"),
        ("model.q8_0.gguf", "Q8_0"),
        ("model_IQ4_XS_imat.gguf", "IQ4_XS"),
        ("model-Q4_0_4_4.gguf", "Q4_0_4_4"),
        ("model-UD-Q4_K_XL-00001-of-00002.gguf", "UD-Q4_K_XL"),
        ("model-BF16-Q6_K.gguf", "Q6_K"),
        ("model-fp16.gguf", "F16"),
        ("BF16/model.gguf", "BF16"),
        ("model.gguf", None),
    ],
)
def test_the_quantization_in_a_name_is_taken_whole(name, quant):
    assert quant_of(name) == quant


PIECES = ["a", "b/", "/", "@", ":", "..", "~", "%2F", ".gguf", "Q8_0", "hf://", "\\", "x" * 300]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text())
def test_any_text_gives_a_safe_reference_or_our_error(text):
    try:
        reference = parse_reference(text)
    except BadInput:
        return
    if isinstance(reference, HubReference):
        assert ".." not in f"{reference.repo}/{reference.revision}/{reference.file}".split("/")
    else:
        assert reference.path.is_absolute()


@pytest.mark.parametrize("text", ["./" + "x" * 300, "~nobody-here/a.gguf", "own/repo@" + "x" * 200])
def test_odd_names_are_simply_not_on_disk(text):
    assert on_disk([text], "target") is None
