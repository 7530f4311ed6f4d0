"""`pull`, `profiles` and `doctor`."""

from pathlib import Path


def test_pull_prints_a_path_a_line_and_profiles_then_sees_them(
    specdec, hub, tiny_target, tiny_draft, specdec_home
):
    hub.publish("owner/tiny", {"tiny-Q4_K_M.gguf": tiny_target, "tiny-Q8_0.gguf": tiny_draft})
    (specdec_home / "profiles").mkdir(parents=True)
    (specdec_home / "profiles" / "mine.yaml").write_text("target: owner/tiny\ndraft: owner/tiny\n")
    home = {"env": {"SPECDEC_HOME": str(specdec_home)}}

    def on_disk():
        listed = specdec.json("profiles", **home)["profiles"]
        return [profile["name"] for profile in listed if profile["on_disk"]]

    assert on_disk() == []
    specdec("pull", "mine", "--offline", code=3, **home)
    paths = specdec("pull", "mine", "owner/tiny:q8_0", **home)[0].splitlines()
    assert [Path(path).read_bytes() for path in paths] == [
        model.read_bytes() for model in (tiny_target, tiny_draft, tiny_draft)
    ]
    assert specdec.json("pull", "mine", "--offline", **home)["paths"] == paths[:2]
    assert on_disk() == ["mine"]
    assert "smollm2" in specdec("profiles", **home)[0]


def test_doctor_alone_describes_the_machine_and_fetches_nothing(specdec, hub):
    result = specdec.json("doctor")
    assert (result["devices"][0]["kind"], result["home"]["path"]) == ("cpu", str(specdec.home))
    assert ("pair" in result, hub.requests) == (False, [])


def test_doctor_describes_a_pair(specdec, pair, tiny_target, tiny_draft):
    found = specdec.json("doctor", *pair)["pair"]
    assert found["compatible"] is found["bit_exact"] is True
    assert (
        found["memory"]["weights_bytes"] == tiny_target.stat().st_size + tiny_draft.stat().st_size
    )
    assert list(found["cost_curve"])[-1] == str(found["widths"][-1])
    text = specdec("doctor", *pair, env={"COLUMNS": "80"})[0]
    assert max(map(len, text.splitlines())) <= 80
    sentences = " ".join(text.split())
    assert "Guesses never change the answer" in sentences and "Checking 4 tokens" in sentences
    assert found["batching"] in sentences and f"Up to {found['parallel']} requests" in sentences
    assert "= 1" not in text  # llama.cpp's raw flags are for --json and the report.


def test_models_lists_a_download_and_removes_it(specdec, hub, tiny_target, specdec_home):
    hub.publish("owner/tiny", {"tiny-Q4_K_M.gguf": tiny_target})
    home = {"env": {"SPECDEC_HOME": str(specdec_home)}}
    [path] = specdec.json("pull", "owner/tiny", **home)["paths"]
    listed = specdec.json("models", **home)["models"]
    [ours] = [model for model in listed if model["path"] == path]
    assert ours["size_bytes"] == tiny_target.stat().st_size
    assert "takes one model" in specdec("models", "rm", code=2, **home)[1]
    assert "which freed" in specdec("models", "rm", ours["name"], **home)[0]
    assert not Path(path).exists()
