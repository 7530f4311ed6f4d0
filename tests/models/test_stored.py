"""Models on disk: ours and other programs', listed, reused, repaired and removed."""

import json
import shutil
from pathlib import Path

import pytest
import typer
from huggingface_hub import hf_hub_download
from typer.testing import CliRunner

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.commands._models import models
from specdec_cli.commands._pull import pull
from specdec_cli.models._resolve import on_disk
from tests.support.tiny_checkpoints import write_checkpoint
from tests.support.tiny_models import write_tiny_model

app = typer.Typer()
app.command()(models)
app.command()(pull)


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def listed():
    return {model["name"]: model for model in json.loads(run("models", "--json"))["models"]}


def bytes_in(folder):
    return sum(p.stat().st_size for p in folder.glob("models--*/blobs/*"))


def place(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(source, path)


@pytest.fixture(autouse=True)
def published(hub, tiny):
    return hub.publish("own/repo", {"m-Q4_K_M.gguf": tiny, "m-Q8_0.gguf": b"GGUF other"})


@pytest.fixture(params=["hub", "flat", "LLAMA_CACHE", "LM Studio", "moved LM Studio"])
def theirs(request, hub, tiny, tmp_path, published):
    """own/repo's Q4_K_M, where another program would leave it."""
    llama, user, name = tmp_path / "llama.cpp", tmp_path / "user", "m-Q4_K_M.gguf"
    if request.param in ("hub", "LLAMA_CACHE"):
        cache = hub.cache if request.param == "hub" else llama
        return Path(hf_hub_download("own/repo", name, cache_dir=cache, endpoint=hub.url))
    if request.param == "flat":
        path = place(llama / f"own_repo_{name}", tiny)
        (llama / "manifest=own=repo=latest.json").write_text("{}")
        return path
    if request.param == "LM Studio":
        return place(user / ".lmstudio/models/own/repo" / name, tiny)
    (user / "studio").mkdir(parents=True)
    (user / ".lmstudio-home-pointer").write_text(f"{user / 'studio'}\n")
    (user / "studio/settings.json").write_text(json.dumps({"downloadsFolder": f"{user}/big"}))
    return place(user / "big/own/repo" / name, tiny)


def test_another_programs_model_is_listed_used_and_never_removed(hub, fetch, theirs, tiny):
    hub.requests.clear()
    ((name, model),) = listed().items()
    assert (name, model["path"]) == ("own/repo/m-Q4_K_M.gguf", str(theirs))
    assert model["size_bytes"] == tiny.stat().st_size
    assert run("pull", "own/repo").strip() == str(theirs) == str(fetch(name))
    assert hub.requests == []
    fetch("own/repo:Q8_0")
    for text in (name, theirs, "own/repo:Q4_K_M"):
        with pytest.raises(BadInput, match="is left alone"):
            run("models", "rm", text)
    run("models", "rm", "own/repo")
    assert list(listed()) == [name] and theirs.read_bytes() == tiny.read_bytes()


def test_llama_cpps_second_best_default_is_not_fetched_again(hub, fetch, tiny, tmp_path, reporter):
    hub.publish("own/moe", {"big/m-MXFP4.gguf": tiny})
    path = place(tmp_path / "llama.cpp/own_moe_big_m-MXFP4.gguf", tiny)
    assert fetch("own/moe", offline=True) == path and str(path) in reporter.notices[0]
    assert (fetch("own/moe"), on_disk(["own/moe"], "target"), hub.downloads) == (path, path, [])


def test_a_copy_stands_neither_for_a_pinned_revision_nor_a_longer_name(tiny, tmp_path, published):
    place(tmp_path / "user/.lmstudio/models/own/repo/m-Q8_0.gguf", tiny)
    assert on_disk([f"own/repo@{published}:Q8_0"], "target") is None
    place(tmp_path / "llama.cpp/own_repo_v2_m-Q4_K_M.gguf", tiny)
    (tmp_path / "llama.cpp/manifest=own=repo_v2=latest.json").write_text("{}")
    assert on_disk(["own/repo"], "target") is None
    assert on_disk(["own/repo_v2"], "target")


@pytest.mark.parametrize("text", ["own/repo/m-Q4_K_M.gguf", "own/repo:q4_k_m", "m-Q4_K_M", None])
def test_removing_frees_what_it_says(hub, fetch, tiny, text):
    path, other = fetch("own/repo"), fetch("own/repo:Q8_0")
    before = bytes_in(hub.cache)
    freed = json.loads(run("models", "rm", text or path, "--json"))["freed_bytes"]
    assert freed == before - bytes_in(hub.cache) == tiny.stat().st_size
    assert [model["path"] for model in listed().values()] == [str(other)]
    assert fetch("own/repo").read_bytes() == tiny.read_bytes()


def test_a_blob_that_anothers_snapshot_links_to_stays(hub, fetch, tiny):
    fetch("own/repo")
    hub.publish("own/repo", {"renamed.gguf": tiny})
    link = hf_hub_download("own/repo", "renamed.gguf", cache_dir=hub.cache, endpoint=hub.url)
    assert "freed 0 bytes.\nKept" in run("models", "rm", "own/repo:Q4_K_M")
    assert Path(link).read_bytes() == tiny.read_bytes()


def test_shards_and_our_snapshots_of_one_model_go_together(hub, fetch, tmp_path):
    folder = write_tiny_model(tmp_path / "split" / "m-F32.gguf", shards=3).parent
    for _ in range(2):
        commit = hub.publish("own/big", {path.name: path for path in folder.iterdir()})
        fetch(f"own/big@{commit}:F32")
    ((name, model),) = listed().items()
    assert model["size_bytes"] == bytes_in(hub.cache) and on_disk([name], "target")
    run("models", "rm", name)
    assert (listed(), bytes_in(hub.cache)) == ({}, 0)


def test_safetensors_go_with_the_last_conversion(hub, fetch, tmp_path):
    hub.publish("own/raw", {path.name: path for path in write_checkpoint(tmp_path / "a").iterdir()})
    paths = fetch("own/raw:F16"), fetch("own/raw:F32"), fetch(f"{tmp_path / 'a'}:F16")
    assert set(listed()) == {"own/raw:F16", "own/raw:F32", str(paths[2])}
    with pytest.raises(BadInput, match="could be own/raw:F16 or own/raw:F32"):
        run("models", "rm", "own/raw")
    assert "safetensors" not in run("models", "rm", "own/raw:F16") and bytes_in(hub.cache)
    assert "safetensors" in run("models", "rm", "own/raw:F32") and not bytes_in(hub.cache)
    run("models", "rm", f"{tmp_path / 'a'}:F16")
    assert "No GGUF models" in run("models") and (tmp_path / "a/model.safetensors").exists()


def test_a_users_own_file_or_link_is_not_removed(fetch, tiny, tmp_path):
    (tmp_path / "link.gguf").symlink_to(fetch("own/repo"))
    for text in (tiny, tmp_path / "link.gguf", "own/absent", ""):
        with pytest.raises(BadInput, match="is not among the models"):
            run("models", "rm", text)
    assert "downloaded  own/repo/m-Q4_K_M.gguf" in run("models")


def test_nothing_is_removed_from_a_cache_that_cannot_be_read_whole(fetch):
    path = fetch("own/repo")
    path.with_name("broken.gguf").symlink_to("nowhere")
    with pytest.raises(EnvironmentFailure, match=r"Nothing was removed.*broken symlink"):
        run("models", "rm", path)
    assert path.exists()


@pytest.mark.parametrize("link_deleted", [False, True])
@pytest.mark.parametrize("damage", [lambda data: data[:-99], lambda data: bytes(len(data))])
def test_pull_fetches_a_damaged_download_again(fetch, tiny, damage, link_deleted):
    path = fetch("own/repo")
    path.write_bytes(damage(path.read_bytes()))
    if link_deleted:
        path.unlink()
    assert run("pull", "own/repo").strip() == str(path)
    assert path.read_bytes() == tiny.read_bytes()
    assert listed()["own/repo/m-Q4_K_M.gguf"]["removable"]


def test_damaged_safetensors_and_conversions_are_made_again(hub, fetch, tmp_path):
    hub.publish("own/raw", {path.name: path for path in write_checkpoint(tmp_path / "a").iterdir()})
    path = fetch("own/raw:F16")
    whole = path.read_bytes()
    path.write_bytes(whole[:-99])
    weights = next(hub.cache.rglob("model.safetensors"))
    weights.write_bytes(weights.read_bytes()[:-99])
    weights.unlink()
    run("pull", "own/raw:F16")
    assert path.read_bytes() == whole


def test_a_model_in_a_folder_of_the_users_own_naming_is_listed_by_its_path(tiny, tmp_path):
    path = place(tmp_path / "user/.lmstudio/models/my models/old/m-Q8_0.gguf", tiny)
    [name] = listed()
    assert on_disk([name], "target") == path
