"""A request's tokens with each kind of drafter, whatever the server was asked before."""

import json
from contextlib import closing

import pytest

from tests.server.clients import said, until
from tests.support import tiny_heads
from tests.support.tiny_models import write_tiny_model

SCHEMA = {
    "properties": {"name": {"type": "string", "maxLength": 6}, "size": {"enum": [1, 22]}},
    "required": ["name", "size"],
}
SAMPLED = {"temperature": 0.9, "seed": 5}
GROWS = "abc " * 600  # Beyond the room that a server starts with.
BODIES = [
    {"messages": said("one " * 20)},
    {"messages": said("one " * 20 + "two"), **SAMPLED},
    {"messages": said("three"), "json_schema": SCHEMA, **SAMPLED},
    {"messages": said(GROWS)},
    {"messages": said(GROWS + "four"), "json_schema": SCHEMA},
    {"messages": said("one " * 20)},
]


def pair(folder, kind):
    if kind == "model":
        target = write_tiny_model(folder / "target.gguf", trained_context=8192)
        return target, write_tiny_model(folder / "draft.gguf", noise=0.1, trained_context=8192)
    write_target, write_head = tiny_heads.KINDS[kind]
    target = write_target(0.5)
    target.keys["context_length"] = 8192
    head = write_head(0.5).write(folder / "head.gguf") if write_head else "mtp"
    return target.write(folder / "target.gguf"), head


def ask(client, body, **more):
    return client.ask({"max_tokens": 64, "return_tokens": True} | body | more).json


def hang_up(client, body):
    with closing(client.send({"messages": body["messages"], "stream": True})) as connection:
        connection.getresponse().readline()
    until(lambda: client.requests() == 0)


@pytest.mark.parametrize("kind", ["model", "mtp", "assistant", "dflash"])
def test_hang_ups_growth_and_the_disk_cache_leave_plain_decodings_tokens(serving, tmp_path, kind):
    target, draft = pair(tmp_path, kind)
    with serving(target, draft="none") as client:
        plain = [ask(client, body, cache_prompt=False) for body in BODIES]
    assert json.loads(plain[2]["choices"][0]["message"]["content"])["size"] in (1, 22)
    for restarted in (False, True):
        with serving(target, draft=str(draft), draft_tokens=3, lookup=False, cache=True) as client:
            answers = []
            for body in BODIES:
                answers.append(ask(client, body))
                hang_up(client, body)
        assert [each["tokens"] for each in answers] == [each["tokens"] for each in plain]
        assert all(each["timings"]["draft_n_accepted"] for each in answers)
        assert (answers[3]["timings"]["cache_n"] > len(GROWS) // 2) == restarted
