import json

import pytest

from tests.support.tiny_models import write_tiny_model


def test_the_json_adds_up_and_agrees_with_the_stream_and_the_trace(specdec, pair, tmp_path):
    arguments = ("generate", "Hi", *pair, "-k", 3, "-n", 40, "--temp", 1, "--seed", 7)
    result = specdec.json(*arguments, "--explain", "--trace", tmp_path / "trace.jsonl")
    stats = result["stats"]
    assert (len(result["tokens"]), result["finish_reason"], result["seed"]) == (40, "length", 7)
    assert result["lossless"] is result["bit_exact"] is True
    assert stats["drafted"] == stats["accepted"] + stats["rejected"] > stats["accepted"] > 0
    assert stats["tokens_per_second"] == pytest.approx(39 / stats["decode_seconds"])
    trace = [json.loads(line) for line in (tmp_path / "trace.jsonl").read_text().splitlines()]
    assert len(trace) == stats["rounds"]
    assert [token for line in trace for token in line["tokens"]] == result["tokens"][1:]
    assert len(result["rejections"]) == sum(line["rejected"] > 0 for line in trace)

    out, err = specdec(*arguments, env={"COLUMNS": "20", "LANG": "C", "LC_ALL": "C"})
    assert out == result["text"].removesuffix("\n") + "\n"
    assert "token limit" in err
    assert "\x1b" not in err
    assert "\r" not in err


def test_the_table_goes_to_stderr_unless_quiet(specdec, pair):
    arguments = ("generate", "Hi", *pair, "-k", 3, "-n", 20)
    assert "Rejected" in specdec(*arguments)[1]
    assert "Rejected" not in specdec(*arguments, "-q")[1]


def test_threshold_is_labelled_lossy(specdec, pair):
    arguments = ("generate", "Hi", *pair, "-k", 3, "-n", 80, "--accept", "threshold")
    result = specdec.json(*arguments)
    assert result["lossless"] is False
    assert result["stats"]["kept_by_threshold"] > 0 < result["stats"]["logprob_given_up"]
    assert "Lossy" in specdec(*arguments)[1]


def test_only_a_run_without_a_seed_varies(specdec, pair):
    def twice(*seed):
        arguments = ("generate", "Hi", *pair, "-n", 30, "--temp", 1, *seed)
        return [specdec.json(*arguments) for _ in range(2)]

    first, second = twice()
    assert first["tokens"] != second["tokens"]
    for seed in (0, 42, first["seed"]):
        one, other = twice("--seed", seed)
        assert one["tokens"] == other["tokens"]
    assert one["tokens"] == first["tokens"]


@pytest.mark.weights
def test_a_prediction_feeds_lookup_and_changes_nothing(specdec, smollm2, tmp_path):
    arguments = ("generate", "Describe the sea.", "-m", smollm2(), "-n", 60, "-k", 6)
    before = specdec.json(*arguments)
    words = before["text"].split(" ")
    (tmp_path / "old.txt").write_text(" ".join([*words[:15], "zebra", "crossing", *words[18:]]))
    after = specdec.json(*arguments, "--predict", tmp_path / "old.txt")
    assert after["tokens"] == before["tokens"]
    assert after["stats"]["accepted"] > max(35, 2 * before["stats"]["accepted"])


def test_a_flag_beats_a_variable_which_beats_the_profile(specdec, tiny_target, tmp_path):
    profile = tmp_path / "mine.yaml"
    profile.write_text(f"target: {tiny_target}\nmax_tokens: 3\nthreads: 1\ndraft: None\n")
    arguments, variable = ("generate", "--profile", profile), {"SPECDEC_MAX_TOKENS": "4"}
    results = [
        specdec.json(*arguments, feed=b"From stdin"),
        specdec.json(*arguments, "Hi", env=variable),
        specdec.json(*arguments, "Hi", "-n", 5, env=variable),
    ]
    assert [len(result["tokens"]) for result in results] == [3, 4, 5]


def test_a_pair_comes_from_the_hub_once(specdec, hub, tiny_target, tiny_draft):
    hub.publish("owner/tiny", {"tiny-Q4_K_M.gguf": tiny_target, "tiny-Q8_0.gguf": tiny_draft})
    arguments = ("generate", "Hi", "-m", "owner/tiny", "--draft", "owner/tiny", "-t", 1, "-n", 9)
    first = specdec.json(*arguments)
    hub.requests.clear()
    assert specdec.json(*arguments)["tokens"] == first["tokens"]
    assert hub.requests == []


def test_a_failed_download_is_exit_3(specdec, hub):
    out, err = specdec("generate", "Hi", "-m", "owner/absent", code=3)
    assert (out, "owner/absent" in err) == ("", True)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--temperature -1", "--temperature"),
        ("--temperature nan", "--temperature"),
        ("--top-p 2", "--top-p"),
        ("-n 0", "--max-tokens"),
        ("-k -1", "-k"),
        ("-k many", "-k"),
        ("--threads 0", "--threads"),
        ("--draft 8", "-k 8"),
        ("--accept often", "--accept"),
        ("--seed -1", "--seed"),
        ("--template-var thinking", "--template-var"),
        ("--draft absent.gguf", "absent.gguf"),
        ("--predict absent.txt", "absent.txt"),
        ("--profile absent", "absent"),
        ("--device toaster", "--device"),
    ],
)
def test_a_bad_flag_is_named_before_any_download(specdec, hub, flags, named):
    out, err = specdec("generate", "Hi", *flags.split(), code=2)
    assert (out, named in err, hub.requests) == ("", True, [])


def test_a_draft_with_another_tokenizer_guesses_and_changes_no_token(
    specdec, tiny_target, tmp_path
):
    other = write_tiny_model(tmp_path / "other.gguf", tokenizer="other", quant="Q8_0")
    arguments = ("generate", "Hi", "-m", tiny_target, "-n", 30, "--draft")
    drafted = specdec.json(*arguments, other, "-k", 2)
    assert drafted["tokens"] == specdec.json(*arguments, "none")["tokens"]
    assert drafted["stats"]["by_source"]["draft"]["accepted"] > 0


def test_an_oversized_prompt_is_exit_2_with_both_sizes(specdec, pair):
    _, err = specdec("generate", "x" * 300, *pair, "--raw", "--ctx", 256, code=2)
    assert "300" in err
    assert "256" in err


def test_a_huge_prompt_file_is_refused_unread(specdec, pair, tmp_path):
    with (tmp_path / "huge.txt").open("wb") as huge:
        huge.write(b"words " * 2_000_000)
        huge.truncate(2**30)
    assert "8" in specdec("generate", *pair, "-f", tmp_path / "huge.txt", code=2)[1]


def test_a_variable_for_a_repeatable_option_is_one_value(specdec, pair):
    arguments = ("generate", "Hi", *pair, "-n", 60)
    letters = [letter for letter in specdec.json(*arguments)["text"] if letter.isalpha()]
    spaced = specdec.json(*arguments, env={"SPECDEC_STOP": f"{letters[0]} never"})
    single = specdec.json(*arguments, env={"SPECDEC_STOP": letters[0]})
    assert (spaced["finish_reason"], single["finish_reason"]) == ("length", "stop")


def test_a_model_that_gives_no_numbers_is_named(specdec, tmp_path):
    model = write_tiny_model(tmp_path / "broken.gguf", noise=float("nan"))
    assert "broken.gguf gives logits" in specdec("generate", "Hi", "-m", model, code=2)[1]
