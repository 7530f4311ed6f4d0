"""`tune`, `bench` and `pull` with draft heads, inside the test's process."""

import pytest

from specdec_cli.commands._app import app
from tests.releases.interfaces import run
from tests.support import tiny_heads

SHORT = "-t 1 --limit 1 --runs 1 -n 12"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch, hub):
    monkeypatch.chdir(tmp_path)


def test_tune_finds_a_head_that_fits_beside_the_target(tmp_path, monkeypatch):
    monkeypatch.setattr("specdec_cli.config._draft_candidates._LARGEST_SHARE", 1)
    tiny_heads.write_pair(tmp_path, "eagle3")
    tiny_heads.eagle3(layers=(1, 2, 30)).write(tmp_path / "for-a-deeper-model.gguf", "F32")
    result = run(app, f"tune -m target.gguf {SHORT}")
    assert {trial["draft"] for trial in result["trials"]} == {"head", "lookup"}
    assert all(trial["tokens_per_second"] > 0 for trial in result["trials"])
    assert {result["lead"]["draft"], result["lead"]["against"]} == {"head", "lookup"}


def test_tune_and_bench_take_the_head_inside_the_target(tmp_path):
    tiny_heads.write_pair(tmp_path, "mtp")
    (tmp_path / "mine.yaml").write_text("target: target.gguf\ndraft: lookup")
    result = run(app, f"tune --profile mine.yaml {SHORT}")
    assert {trial["draft"] for trial in result["trials"]} == {"mtp", "lookup"}
    _, own = run(app, f"bench -m target.gguf --no-lookup -k 3 {SHORT}")["arms"]
    assert (own["name"], own["identical"]) == ("mtp k=3 no-lookup", True)
    assert own["accepted"] > 0


def test_pull_fetches_a_profiles_head_and_nothing_for_mtp(tmp_path, hub):
    target, head = tiny_heads.write_pair(tmp_path, "eagle3")
    hub.publish("own/repo", {"m-Q8_0.gguf": target, "eagle3-m-Q8_0.gguf": head})
    for draft, files in (("own/repo:eagle3", [target, head]), ("mtp", [target])):
        (tmp_path / "mine.yaml").write_text(f"target: own/repo\ndraft: {draft}")
        paths = run(app, "pull mine.yaml")["paths"]
        assert [(tmp_path / path).read_bytes() for path in paths] == [f.read_bytes() for f in files]
