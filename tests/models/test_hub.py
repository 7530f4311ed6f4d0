import errno
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, file_download, hf_hub_download
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.models._resolve import on_disk
from specdec_cli.models.gguf._header import read_header
from specdec_cli.models.hub import _client
from tests.support.tiny_checkpoints import random_weights, write_checkpoint
from tests.support.tiny_models import write_tiny_model

RESOLVE = """
import sys
from specdec_cli._reporter import SilentReporter
from specdec_cli.models._resolve import resolve
resolve(sys.argv[1:], "target", offline=False, reporter=SilentReporter())
print("huggingface_hub.file_download" in sys.modules)
"""


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(_client, "RETRY_PAUSES", (0, 0))


@pytest.fixture
def published(hub, tiny):
    return hub.publish("own/repo", {"m-Q4_K_M.gguf": tiny, "m-Q8_0.gguf": b"GGUF draft"})


def files_of(folder):
    return {path.name: path for path in folder.iterdir()}


def test_each_role_has_its_default_quantization(published, fetch, tiny):
    assert fetch("own/repo").read_bytes() == tiny.read_bytes()
    assert fetch("own/repo", role="draft").name == "m-Q8_0.gguf"


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("own/repo:F16", "m-f16.gguf"),
        ("own/repo:bf16", "m-BF16.gguf"),
        ("own/repo:Q2_K", "m-Q2_K.gguf"),
        ("own/repo:Q4_K_XL", "sub/m-UD-Q4_K_XL.gguf"),
        ("own/repo/sub/m-UD-Q4_K_XL.gguf", "sub/m-UD-Q4_K_XL.gguf"),
    ],
)
def test_only_the_file_asked_for_is_fetched(hub, fetch, source, name):
    names = ["m-BF16", "mmproj-F16", "m-f16", "m-Q2_K_L", "m-Q2_K", "sub/m-UD-Q4_K_XL"]
    hub.publish("own/repo", {f"{name}.gguf": name.encode() for name in names})
    assert fetch(source) == on_disk([source], "target")
    assert hub.downloads == [name]


@pytest.mark.parametrize(
    ("names", "source", "message"),
    [
        (["m-Q8_0.gguf", "m-f16.gguf"], "own/repo:Q4_K_M", "no Q4_K_M model. It has F16, Q8_0"),
        (["m-Q8_0.gguf"], "own/repo/x.gguf", "no file x.gguf. Its models: m-Q8_0.gguf"),
        (["a-Q8_0.gguf", "b-Q8_0.gguf"], "own/repo:Q8_0", "several Q8_0 models"),
        (["README.md"], "own/repo", "neither a GGUF model nor"),
    ],
)
def test_what_a_repository_lacks_is_said(hub, fetch, names, source, message):
    hub.publish("own/repo", dict.fromkeys(names, b"x"))
    with pytest.raises(BadInput, match=message):
        fetch(source)


def test_all_shards_are_fetched_and_a_missing_one_is_named(hub, fetch, tmp_path):
    shards = files_of(write_tiny_model(tmp_path / "split" / "m-F32.gguf", shards=3).parent)
    hub.publish("own/whole", {f"F32/{name}": path for name, path in shards.items()})
    first = fetch("own/whole:F32")
    assert read_header(first).size_bytes == sum(path.stat().st_size for path in shards.values())
    first.with_name("m-F32-00002-of-00003.gguf").unlink()
    assert on_disk(["own/whole:F32"], "target") is None
    assert read_header(fetch("own/whole/F32/m-F32-00003-of-00003.gguf")).path == first

    del shards["m-F32-00002-of-00003.gguf"]
    hub.publish("own/holed", shards)
    with pytest.raises(EnvironmentFailure, match=r"lacks m-F32-00002-of-00003\.gguf"):
        fetch("own/holed:F32")


def test_pinned_revisions_stay_apart(hub, fetch):
    old = hub.publish("own/repo", {"m-Q8_0.gguf": b"old"})
    hub.publish("own/repo", {"m-Q8_0.gguf": b"new"})
    hub.publish("own/repo", {"m-Q8_0.gguf": b"branch"}, revision="refs/pr/1")
    expected = {f"@{old}": b"old", "@refs/pr/1": b"branch", "": b"new"}
    for offline in (False, True):
        for pin, content in expected.items():
            assert fetch(f"own/repo{pin}:Q8_0", offline=offline).read_bytes() == content


def test_a_model_stays_on_disk_when_a_later_download_moves_the_branch(hub, published, fetch):
    first = fetch("own/repo")
    hub.publish("own/repo", {"m-Q4_K_M.gguf": b"new", "m-Q8_0.gguf": b"newer"})
    fetch("own/repo:Q8_0")
    assert fetch("own/repo", offline=True) == first


def test_a_cached_model_needs_no_request_and_no_client(hub, published, fetch, reporter):
    path = fetch("own/repo")
    hub.requests.clear()
    assert fetch("own/absent", "own/repo") == path
    child = subprocess.run([sys.executable, "-c", RESOLVE, "own/repo"], capture_output=True)
    assert (child.stdout.strip(), hub.requests, reporter.notices) == (b"False", [], [])


def test_the_cache_is_shared_with_other_tools(hub, published, fetch):
    options = {"cache_dir": hub.cache, "endpoint": hub.url}
    theirs = hf_hub_download("own/repo", "m-Q8_0.gguf", **options)
    assert str(fetch("own/repo:Q8_0", offline=True)) == theirs
    shutil.rmtree(hub.cache)
    ours = fetch("own/repo")
    assert hf_hub_download("own/repo", ours.name, local_files_only=True, **options) == str(ours)


@pytest.mark.parametrize("by_variable", [False, True])
def test_offline_makes_no_request(hub, published, fetch, monkeypatch, by_variable):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", by_variable)
    with pytest.raises(EnvironmentFailure, match="specdec pull"):
        fetch("own/repo", offline=not by_variable)
    assert hub.requests == []


def test_moving_on_to_the_next_source_is_one_line(published, fetch, reporter):
    assert fetch("own/absent", "own/repo").name == "m-Q4_K_M.gguf"
    (notice,) = reporter.notices
    assert notice.startswith("own/absent was not found") and notice.endswith(". Trying own/repo.")


def test_a_gated_repository_needs_a_token(hub, fetch, tiny, monkeypatch):
    hub.publish("own/repo", {"m-Q4_K_M.gguf": tiny}, gated_by="hf_made_up")
    with pytest.raises(EnvironmentFailure, match=r"is gated\.\nAccept its terms"):
        fetch("own/repo")
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    with pytest.raises(EnvironmentFailure, match="rejected the access token"):
        fetch("own/repo")
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    assert fetch("own/repo").is_file()


@pytest.mark.parametrize(
    ("source", "statuses", "message"),
    [
        ("own/absent", [], "not found.*\nCheck the spelling"),
        ("own/repo@v9", [], "no revision v9"),
        ("own/repo", [403], "refused access"),
        ("own/repo", [503] * 3, "HTTP 503.*\nTry again"),
        ("own/repo", [200], "does not answer like a Hugging Face hub"),
    ],
)
def test_each_failure_has_its_own_remedy(hub, published, fetch, source, statuses, message):
    hub.next_statuses = list(statuses)
    with pytest.raises(EnvironmentFailure, match=message):
        fetch(source)


def test_a_hub_that_is_down_or_silent_is_given_up_on(hub, fetch, monkeypatch):
    monkeypatch.setattr(_client, "ANSWER_SECONDS", 0.05)
    hub.silent = True
    with pytest.raises(EnvironmentFailure, match="Cannot reach"):
        fetch("own/repo")
    hub.shutdown()
    hub.socket.close()
    with pytest.raises(EnvironmentFailure, match="Cannot reach"):
        fetch("own/repo")


def test_passing_faults_are_retried_in_silence(
    hub, published, fetch, tiny, reporter, monkeypatch, capfd
):
    amounts, totals = [], []

    @contextmanager
    def task(description, total=None, unit="steps"):
        totals.append(total)
        yield amounts.append

    monkeypatch.setattr(reporter, "task", task)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 4096)
    hub.next_statuses, hub.cut_downloads = [502], 1
    assert fetch("own/repo").read_bytes() == tiny.read_bytes()
    assert sum(amounts) == totals[-1] == tiny.stat().st_size
    assert capfd.readouterr() == ("", "")


def test_a_killed_download_is_never_used_and_is_cleared(hub, published, fetch, tiny):
    hub.stall_downloads = True
    with subprocess.Popen([sys.executable, "-c", RESOLVE, "own/repo"]) as child:
        stalled = hub.stalled.wait(60)
        child.kill()
    assert stalled and list(hub.cache.rglob("*.incomplete"))
    assert on_disk(["own/repo"], "target") is None
    hub.stall_downloads = False
    assert fetch("own/repo").read_bytes() == tiny.read_bytes()
    assert not list(hub.cache.rglob("*.incomplete"))


def test_two_at_once_download_once(hub, published, fetch):
    hub.stall_downloads = True
    with ThreadPoolExecutor() as pool:
        first = pool.submit(fetch, "own/repo")
        hub.stalled.wait(60)
        _client._remove_abandoned_downloads("own/repo")
        second = pool.submit(fetch, "own/repo")
        hub.resume.set()
        assert first.result() == second.result()
    assert len(hub.downloads) == 1


def test_a_full_disk_is_found_before_the_download(hub, published, fetch, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(EnvironmentFailure, match=r"1\.0 kB is free.*HF_HUB_CACHE"):
        fetch("own/repo")
    assert hub.downloads == []


def test_a_disk_that_fills_leaves_nothing_and_a_rerun_finishes(hub, published, fetch, monkeypatch):
    def fill_the_disk(url, file, **_options):
        file.write(b"GGUF half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(EnvironmentFailure, match="No space left"):
        patch.setattr(file_download, "http_get", fill_the_disk)
        fetch("own/repo")
    assert not list(hub.cache.glob("*/blobs/*"))
    assert read_header(fetch("own/repo")).quant == "Q8_0"


def test_xet_transfers_report_each_byte_once():
    amounts = []
    report = SimpleNamespace(
        total_bytes=9,
        total_bytes_completed=7,
        total_bytes_completion_rate=1,
        total_transfer_bytes_completed=5,
        total_transfer_bytes_completion_rate=1,
    )
    bar = _client._progress_class(amounts.append)
    with XetDownloadProgressReporter(reconstruction_desc="", log_level=0, tqdm_class=bar) as xet:
        xet.update_progress(report)
    assert amounts == [7]


def test_safetensors_are_converted_once_for_each_commit(hub, fetch, tmp_path):
    hub.publish("own/repo", files_of(write_checkpoint(tmp_path / "a", shards=2)))
    path = fetch("own/repo:F16")
    hub.requests.clear()
    assert read_header(fetch("own/gguf:Q8_0", "own/repo:Q8_0")).quant == "Q8_0"
    shutil.rmtree(hub.cache)
    assert (fetch("own/repo:F16"), hub.requests) == (path, [])

    commit = hub.publish("own/repo", files_of(write_checkpoint(tmp_path / "b", random_weights(1))))
    assert fetch(f"own/repo@{commit}:F16").read_bytes() != path.read_bytes()


def test_what_cannot_be_converted_is_refused_before_its_weights(hub, fetch, tmp_path):
    folder = write_checkpoint(tmp_path / "a", config={"model_type": "qwen3"})
    hub.publish("own/repo", files_of(folder))
    with pytest.raises(BadInput, match="'qwen3' model"):
        fetch("own/repo")
    assert "model.safetensors" not in hub.downloads


@pytest.mark.parametrize("files", ["gemma", "pickled", "cached"])
def test_a_refusal_names_the_hubs_gguf_repositories(hub, fetch, tmp_path, files):
    checkpoint = files_of(write_checkpoint(tmp_path / "a", config={"model_type": "gemma"}))
    hub.publish("own/repo", {"pytorch_model.bin": b"x"} if files == "pickled" else checkpoint)
    for name in checkpoint if files == "cached" else ():
        hf_hub_download("own/repo", name, cache_dir=hub.cache, endpoint=hub.url)
    quantized = "base_model:quantized:own/repo"
    hub.publish("one/repo-GGUF", {}, tags=[quantized, "gguf"])
    hub.publish("two/repo-AWQ", {}, tags=[quantized])
    hub.publish("three/other-GGUF", {}, tags=["base_model:quantized:own/other", "gguf"])
    with pytest.raises(BadInput, match=r"\.\nUse a ready-made GGUF.*: one/repo-GGUF$"):
        fetch("own/repo")


@pytest.mark.parametrize(("statuses", "offline"), [([500], False), ([200], False), ([], True)])
def test_a_refusal_stands_when_the_hub_cannot_be_asked(hub, fetch, tmp_path, statuses, offline):
    checkpoint = files_of(write_checkpoint(tmp_path / "a", config={"model_type": "gemma"}))
    hub.publish("own/repo", checkpoint)
    for name in checkpoint:
        hf_hub_download("own/repo", name, cache_dir=hub.cache, endpoint=hub.url)
    hub.requests.clear()
    hub.next_statuses = list(statuses)
    with pytest.raises(BadInput, match=r"'gemma' model.*\n.*convert_hf_to_gguf"):
        fetch("own/repo", offline=offline)
    assert len(hub.requests) == len(statuses)
