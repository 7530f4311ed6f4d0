"""`generate --prompts`."""

import json
import resource
import select
import signal
import subprocess
import time

PREFIX = "A shared opening that is read once. " * 8


def answers(specdec, pair, tmp_path, lines, *flags, code=0):
    (file := tmp_path / "set.jsonl").write_text("\n".join(lines))
    out, err = specdec("generate", "--prompts", file, *pair, *flags, code=code)
    return [json.loads(line) for line in out.splitlines()], err


def test_each_line_is_what_a_run_of_its_own_gives(specdec, pair, tmp_path):
    flags = ("-n", 20, "--temp", 0.8, "--seed", 3)
    records = [{"id": "a", "prompt": PREFIX + "The first?"}, {"prompt": PREFIX + "Two?"}]
    (first, second), _ = answers(specdec, pair, tmp_path, map(json.dumps, records), *flags)
    alone = specdec.json("generate", PREFIX + "Two?", *pair, *flags)
    assert (first["index"], first["id"], second["index"]) == (0, "a", 1)
    assert second.keys() == alone.keys() | {"index"}
    assert second["tokens"] == alone["tokens"] != first["tokens"]
    assert first["stats"]["cached_tokens"] == 0 < 250 < second["stats"]["cached_tokens"]


def test_a_bad_record_fails_alone(specdec, pair, tmp_path):
    lines = [
        '{"prompt": "Fine", "max_tokens": 3}',
        '{"prompt": "Broken',
        json.dumps({"id": 7, "prompt": "x" * 3000}),
        '{"prompt": "Hot", "temperature": -1}',
        '{"turns": ["Fine too", "And then?"], "max_tokens": 4}',
    ]
    results, err = answers(specdec, pair, tmp_path, lines, code=1)
    assert [each["index"] for each in results] == [0, 1, 2, 3, 4]
    assert [each.get("error", {}).get("exit_code") for each in results] == [None, 2, 2, 2, None]
    assert (len(results[0]["tokens"]), results[2]["id"]) == (3, 7)
    (follow_up,) = results[4]["follow_ups"]
    assert follow_up["prompt_tokens"] > results[4]["prompt_tokens"]
    assert "3 of 5" in err


def test_strict_fails_a_cut_off_answer_and_keeps_its_text(specdec, pair, tmp_path):
    (result,), _ = answers(specdec, pair, tmp_path, ['"Hi"'], "-n", 4, "--strict", code=1)
    assert (len(result["tokens"]), result["error"]["exit_code"]) == (4, 1)


def test_a_prompt_beside_the_set_is_refused(specdec, hub, tmp_path):
    assert "--system" in specdec("generate", "Hi", "--prompts", tmp_path / "set.jsonl", code=2)[1]


def test_a_pipe_is_answered_as_it_comes(specdec, pair):
    arguments = ("generate", "--prompts", "-", *pair, "-n", 3)
    with specdec.start(*arguments, stdin=subprocess.PIPE, bufsize=0) as process:
        for index in range(2):
            process.stdin.write(b'{"prompt": "Hi"}\n')
            assert select.select([process.stdout], [], [], 60)[0]
            assert json.loads(process.stdout.readline())["index"] == index


def lines_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_job_goes_on_after_a_full_disk_a_kill_and_ctrl_c(specdec, pair, tmp_path):
    texts = [f"Item {number}" for number in range(6)]
    table, out = tmp_path / "table.csv", tmp_path / "out.jsonl"
    table.write_text("temperature,Item Text\n" + "".join(f"35,{text}\n" for text in texts))
    flags = (*pair, "-n", 6, "--temp", 0.8, "--seed", 3)
    job = ("generate", "--prompt-format", "Say {item text}", "--output", out, *flags, "--prompts")
    expected, _ = answers(specdec, pair, tmp_path, [f'"Say {text}"' for text in texts], *flags)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    whole_bytecode = {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would keep a cut-off .pyc file.
    _, err = specdec(*job, table, code=3, preexec_fn=small_disk, env=whole_bytecode)
    assert f"{len(lines_in(out))} of 6 prompts" in err and "Free some space" in err
    out.write_bytes(out.read_bytes()[:-40])  # What a kill leaves.

    with specdec.start(*job, "-", stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"".join(table.read_bytes().splitlines(keepends=True)[:5]))
        while out.read_bytes().count(b"\n") < 4:
            assert process.poll() is None
            time.sleep(0.05)
        assert "Another run is writing" in specdec(*job, table, code=2)[1]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130 and b"4 of the prompts are done" in process.stderr.read()

    assert specdec(*job, table, "--draft", "none", "--parallel", 2)[0] == ""
    found = [(each["index"], each["tokens"]) for each in lines_in(out)]
    assert found == [(each["index"], each["tokens"]) for each in expected]
    finished = out.read_bytes()
    assert "max_tokens was 6 and is 7" in specdec(*job, table, "-n", 7, code=2)[1]
    assert out.read_bytes() == finished


def test_a_job_that_goes_on_keeps_its_trace(specdec, pair, tmp_path):
    trace = tmp_path / "trace.jsonl"
    job = "generate", *pair, "-n", 3, "--output", tmp_path / "out.jsonl", "--trace", trace
    for prompts in (b"One\n", b"One\nTwo\n"):
        specdec(*job, "--prompts", "-", feed=prompts)
    assert {each["index"] for each in lines_in(trace)} == {0, 1}


def test_batched_records_keep_their_order_their_tokens_and_their_rounds(specdec, pair, tmp_path):
    records = [
        {"prompt": "A long one comes first", "max_tokens": 60},
        {"turns": ["Two turns", "And then?"], "max_tokens": 5},
        {"prompt": "Bad", "top_p": 7},
        *({"prompt": f"Short {number}", "max_tokens": 2} for number in range(40)),
    ]
    runs = []
    for parallel in (1, 2):
        trace = tmp_path / "trace.jsonl"
        flags = ("--temp", 0.8, "--seed", 1, "--parallel", parallel, "--trace", trace)
        lines, _ = answers(specdec, pair, tmp_path, map(json.dumps, records), *flags, code=1)
        turns = [
            (line["index"], turn["tokens"])
            for line in lines
            for turn in [line, *line.get("follow_ups", [])]
            if "tokens" in turn
        ]
        traced = [(each["index"], token) for each in lines_in(trace) for token in each["tokens"]]
        assert traced == [(index, token) for index, tokens in turns for token in tokens[1:]]
        assert [line["index"] for line in lines] == list(range(43))
        runs.append(turns)
    assert runs[0] == runs[1]
