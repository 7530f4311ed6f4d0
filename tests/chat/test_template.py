import re
import sys

import pytest

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.chat import _template
from specdec_cli.chat._template import render


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("  {% if true %}\nflush\n  {% endif %}\n", "flush\n"),
        ("{{ {'z': '<é>', 'a': 1} | tojson }}", '{"z": "<é>", "a": 1}'),
        ("{{ [1] | tojson(indent=1) }}", "[\n 1\n]"),
        ("{% generation %}{{ word }}{% endgeneration %}", "naïve\r\n"),
        (
            "{% for n in range(9) %}{% if n == 1 %}{% continue %}{% elif n == 3 %}{% break %}"
            "{% endif %}{{ n }}{% endfor %}",
            "02",
        ),
        ("{{ missing is defined }}{{ missing }}", "False"),
    ],
)
def test_templates_have_what_they_have_in_transformers(source, text):
    assert render(source, {"word": "naïve\r\n"}) == text


def test_a_template_can_tell_the_date():
    assert re.fullmatch(r"\d\d \w{3} \d{4}", render("{{ strftime_now('%d %b %Y') }}", {}))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("\n{% if %}", "line 2"),
        ("{{ raise_exception('Turns must alternate') }}", "Turns must alternate"),
        ("{{ 1 // 0 }}", "by zero"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ strftime_now.__globals__.os }}", "unsafe"),
        ("{% include 'other' %}", "no loader"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "recursion"),
        (r"{{ '\ud800' }}", "surrogates"),
        ("{{ 'x' * 2 * 10**7 }}", "16 MiB of text"),
        ("{{ 'x'.ljust(10**9) }}", "512 MiB of memory"),
    ],
)
def test_a_broken_template_is_bad_input_that_names_raw(source, cause):
    with pytest.raises(BadInput, match=rf"(?s){cause}.*--raw"):
        render(source, {})
    assert render("still {{ 'works' }}", {}) == "still works"


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{{ 9 ** (9 ** 9) }}",
    ],
)
def test_a_template_that_never_ends_is_stopped(monkeypatch, source):
    with monkeypatch.context() as patch, pytest.raises(BadInput, match=r"(?s)not finish.*--raw"):
        patch.setattr(_template, "MAX_SECONDS", 0.25)
        render(source, {})
    assert render("still works", {}) == "still works"


def test_memory_is_watched_where_the_kernel_does_not_limit_it(monkeypatch):
    render("started with the usual limit", {})
    monkeypatch.setattr(_template, "MAX_MEMORY_BYTES", 2**20)
    with pytest.raises(BadInput, match="1 MiB of memory"):
        render("{% for a in range(99999) %}{{ range(99999) | list | length }}{% endfor %}", {})


def test_an_interpreter_that_cannot_start_is_a_failure_of_the_environment(monkeypatch, tmp_path):
    _template._sandbox.close()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    with pytest.raises(EnvironmentFailure, match="gone"):
        render("text", {})


def test_a_long_history_gets_more_time(monkeypatch):
    monkeypatch.setattr(_template, "MAX_SECONDS", 0.0)
    slow = "{% for n in range(20) %}{{ range(99999) | list | length }}{% endfor %}"
    assert render(slow, {"messages": [{}] * 1000}) == "99999" * 20
    with pytest.raises(BadInput, match="not finish"):
        render(slow * 20, {"messages": [{}]})


def test_the_shortcut_for_namespaces_opens_no_door():
    start = "{% set n = namespace(a=1, f='{0.__class__.__mro__}'.format, c=''.__class__) %}"
    assert render(start + "{{ n.a }}{{ n.b is defined }}", {}) == "1False"
    for escape in ("n.__class__", "n._Namespace__attrs", "n.f('')", "n.c"):
        with pytest.raises(BadInput, match="unsafe"):
            render(start + "{{ " + escape + ".x }}", {})
