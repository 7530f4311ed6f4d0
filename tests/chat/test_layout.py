"""Small templates, each with one habit of a family's real template."""

import json

import pytest

from specdec_cli._errors import BadInput
from specdec_cli.chat._layout import Layout
from specdec_cli.chat._messages import parse_messages
from specdec_cli.chat._tools import parse_tools

TOOLS = parse_tools([{"name": "tide"}], "tools")
CALLS = "{% for c in m.tool_calls %}(<tool_call>{{ c.function.arguments | tojson }}){% endfor %}"
THINKS = "{% if enable_thinking is false %}<think></think>{% else %}<think>\n{% endif %}"
HARMONY = "{# <|channel|>analysis<|message|> <|channel|>final<|message|> #}"


def template(turn="{{ m.content }}", *, only="true", before="", after=""):
    turns = "{% for m in messages %}{% if ONLY %}[{{ m.role }}:TURN]{% endif %}{% endfor %}"
    return before + turns.replace("ONLY", only).replace("TURN", turn) + ">" + after


def refuses(condition):
    return "{% if " + condition + " %}{{ raise_exception('no') }}{% endif %}"


def say(role, content, **others):
    return {"role": role, "content": content, **others}


def call(identity, arguments):
    return {"id": identity, "function": {"name": "tide", "arguments": arguments}}


def lay_out(source, *messages, tools=(), think=True):
    notices = []
    parsed = parse_messages([say("user", m) if isinstance(m, str) else m for m in messages], "chat")
    return Layout(source, {}, {}, {}, notices.append).text(parsed, tools, {}, think=think), notices


def history(arguments='{"port": "Dover"}', words=None):
    calling = say("assistant", words, tool_calls=[call("call_1", arguments)])
    return "When?", calling, say("tool", "Noon", tool_call_id="call_1")


@pytest.mark.parametrize("arguments", ['{"port": "Dover"}', {"port": "Dover"}])
@pytest.mark.parametrize(
    "written",
    ["c.function.arguments | tojson", "c.function.arguments", "'' + c.function.arguments"],
)
def test_arguments_are_written_as_json_once(arguments, written):
    turn = "{{ m.content }}{% for c in m.tool_calls %}{{ " + written + " }}{% endfor %}"
    assert lay_out(template(turn), *history(arguments)) == (
        '[user:When?][assistant:{"port": "Dover"}][tool:Noon]>',
        [],
    )


def test_words_beside_a_call_are_kept():
    turn = "{% if 'tool_calls' in m %}" + CALLS + "{% else %}{{ m.content }}{% endif %}"
    text, notices = lay_out(template(turn), *history(words="Wait."))
    assert "[assistant:Wait.][assistant:(<tool_call>" in text and not notices


def test_each_call_gets_its_own_result_where_a_turn_holds_one():
    turn = refuses("m.tool_calls and m.tool_calls[1:]") + "{{ m.content }}" + CALLS
    calling = say("assistant", None, tool_calls=[call("a", {"n": 1}), call("b", {"n": 2})])
    results = say("tool", "two", tool_call_id="b"), say("tool", "one", tool_call_id="a")
    assert lay_out(template(turn), "Go", calling, *results)[0] == (
        '[user:Go][assistant:(<tool_call>{"n": 1})][tool:one]'
        '[assistant:(<tool_call>{"n": 2})][tool:two]>'
    )


def test_ids_take_the_length_that_a_template_demands():
    turn = refuses("m.tool_call_id and m.tool_call_id | length != 9") + "{{ m.content }}" + CALLS
    text, notices = lay_out(template(turn), *history())
    assert '(<tool_call>{"port": "Dover"})][tool:Noon]' in text and not notices


def test_tools_reach_the_template_with_what_it_needs():
    before = "{% for t in tools %}{{ t.function.name + '=' + t.function.description }}{% endfor %}"
    source = template(CALLS + "{{ m.content }}", before=before)
    assert lay_out(source, "Hi", tools=TOOLS) == ("tide=[user:Hi]>", [])
    assert lay_out(source, "Hi") == ("[user:Hi]>", [])


def test_a_template_without_tools_gets_them_in_words():
    text, notices = lay_out(template(only="m.role != 'tool'"), *history(), tools=TOOLS)
    assert text.startswith('[system:You can call these functions:\n{"name": "tide"}')
    assert '"arguments": {"port": "Dover"}}' in text and "<tool_response>\nNoon" in text
    assert len(notices) == 2


@pytest.mark.parametrize(
    "source",
    [
        template(only="m.role != 'system' or loop.first"),
        template(refuses("m.role == 'system' and not loop.first") + "{{ m.content }}"),
    ],
)
def test_every_system_message_is_kept(source):
    one, two = say("system", "One"), say("developer", "Two")
    assert lay_out(source, one, two, "Hi") == ("[system:One\n\nTwo][user:Hi]>", [])
    text, [notice] = lay_out(source, one, "Hi", say("assistant", "Yes"), two, "Bye")
    assert text == "[system:One][user:Hi][assistant:Yes][user:Two\n\nBye]>" and "later" in notice


def test_a_template_that_takes_everything_gets_it_unchanged():
    text, notices = lay_out(template(), say("system", "1"), say("system", "2"), "3", "4")
    assert (text, notices) == ("[system:1][system:2][user:3][user:4]>", [])


def test_turns_are_joined_where_they_must_alternate():
    turn = refuses("not loop.first and loop.previtem.role == m.role") + "{{ m.content }}"
    assert lay_out(template(turn), "One", "Two") == ("[user:One\n\nTwo]>", [])


def test_what_cannot_be_kept_is_named_but_not_quoted():
    _, notices = lay_out(template(only="loop.last"), "Same", say("assistant", "Secret"), "Same")
    assert notices == ["The chat template leaves out message 1 and 1 more."]
    assert '"name"' in lay_out(template(), say("user", "Hi", name="Ada"))[1][0]


def test_null_and_empty_fields_are_absent():
    dumped = say("assistant", "Nile", refusal=None, annotations=[], tool_calls=None)
    text, _ = lay_out(template("{{ m | list | tojson }}{{ m.content }}"), "Hi", dumped, "More")
    assert text.count(json.dumps(["role", "content"])) == 3


@pytest.mark.parametrize(
    "answer",
    [
        say("assistant", "Four", reasoning_content="Hmm"),
        say("assistant", "Four", reasoning="Hmm"),
        say(
            "assistant",
            "<|channel|>analysis<|message|>Hmm<|end|><|start|>assistant"
            "<|channel|>final<|message|>Four",
        ),
    ],
)
def test_an_earlier_answer_arrives_as_content_and_reasoning(answer):
    source = template("{{ m.thinking }}/{{ m.content }}", before=HARMONY)
    assert lay_out(source, "A", answer, "B")[0] == "[user:/A][assistant:Hmm/Four][user:/B]>"


@pytest.mark.parametrize(
    ("after", "turn", "end"),
    [
        ("", {"content": "It is "}, "It is "),
        ("", {"content": ""}, ""),
        (THINKS, {"content": "It"}, "<think></think>It"),
        ("<think>\n{# #}", {"content": "It"}, "<think>\n\n</think>\n\nIt"),
        (THINKS, {"content": "<think>\nSo"}, "<think>\nSo"),
        (THINKS, {"content": "It", "reasoning_content": "So"}, "<think>\nSo\n</think>\n\nIt"),
        (HARMONY, {"content": "It"}, "<|channel|>final<|message|>It"),
    ],
)
def test_an_unfinished_turn_is_continued(after, turn, end):
    assert lay_out(template(after=after), "Hi", {"role": "assistant", **turn}) == (
        "[user:Hi]>" + end,
        [],
    )


@pytest.mark.parametrize(
    ("after", "end"),
    [
        ("", ""),
        (THINKS, "<think></think>"),
        ("<think>\n{# #}", "<think>\n\n</think>\n\n"),
        ("{{ thinking_budget }}", "0"),
        (
            HARMONY + "{{ reasoning_effort }}",
            "low<|channel|>analysis<|message|><|end|><|start|>assistant",
        ),
    ],
)
def test_thinking_can_be_turned_off(after, end):
    assert lay_out(template(after=after), "Hi", think=False)[0] == "[user:Hi]>" + end


def test_a_template_with_no_switch_for_thinking_is_pointed_out():
    _, [notice] = lay_out(
        template(before="Draft in [THINK] and [/THINK]." + " " * 80), "Hi", think=False
    )
    assert "no switch" in notice


def test_words_that_a_template_takes_for_a_thought_are_not_lost_in_silence():
    source = template("{{ m.content.split('</think>')[-1] }}")
    _, [notice] = lay_out(source, "How?", say("assistant", "End it with </think>."), "Why?")
    assert "before </think>" in notice


@pytest.mark.parametrize("others", [{}, {"reasoning_content": "Cut off he"}])
def test_an_empty_answer_is_left_out_only_where_the_template_refuses_it(others):
    messages = "One", say("assistant", "", **others), "Two"
    assert lay_out(template(), *messages) == ("[user:One][assistant:][user:Two]>", [])
    text, (notice,) = lay_out(template(refuses("not m.content") + "{{ m.content }}"), *messages)
    assert (text, "no empty answer" in notice) == ("[user:One][user:Two]>", True)


@pytest.mark.parametrize("name", ["chatml", "ChatML\n"])
def test_the_name_chatml_stands_for_that_template(name):
    assert lay_out(name, "Hi") == ("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", [])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("llama3", "only the name 'llama3'"),
        ("mistral-v7", "only the name"),
        ("{{ 'Hello' }}", "leaves out the user's last message"),
        (template(only="loop.first"), "leaves out the user's last message"),
    ],
)
def test_a_prompt_that_lost_the_question_is_refused(source, cause):
    with pytest.raises(BadInput, match=cause):
        lay_out(source, "One", say("assistant", "Yes"), "Two")


def test_tools_and_calls_in_words_take_the_form_of_the_family():
    source = template(only="m.role != 'tool'", before="{# <|tool_call|> #}")
    text, _ = lay_out(source, *history(), tools=TOOLS)
    assert '<|tool_call|>[{"name": "FUNCTION", ' in text
    assert '[assistant:<|tool_call|>[{"name": "tide", "arguments": {"port": "Dover"}}]]' in text


@pytest.mark.parametrize(
    ("value", "end"),
    [
        ("FALSE", "<think></think>"),
        ("off", "<think></think>"),
        (0, "<think></think>"),
        ("Yes", "<think>\n"),
    ],
)
def test_the_switch_for_thinking_takes_the_usual_words(value, end):
    layout = Layout(template(after=THINKS), {}, {}, {}, print)
    text = layout.text([say("user", "Hi")], (), {"enable_thinking": value}, think=True)
    assert text == "[user:Hi]>" + end
