import re

import pytest

from specdec_cli._errors import BadInput
from specdec_cli.config._settings import Request, Settings
from specdec_cli.engine.assembly._constraints import check_constraint, with_constraint

SUMS = """# Sums, over several lines.
root ::= sum ( "=" number )?
sum  ::= term (
    [-+] term  # with a comment inside
)*
term ::= number | "(" sum ")"
number ::= [0-9]{1,3}
"""


@pytest.mark.parametrize(
    ("grammar", "fitting", "others"),
    [
        (SUMS, ["1", "(1+20)-3=18", "((7))"], ["", "1234", "(1", "1+", "1 + 2"]),
        ('root ::= word "s"\nword ::= [a-z]+', ["cats", "ss"], ["cat", "s"]),
        ('root ::= . "#" | ', ["\n#", "é#", ""], ["ab#"]),
        (r'root ::= [^"\\\x00-\x1F/]+ "\"\u00e9\n"', ['a b"é\n'], ['a/"é\n', '\t"é\n']),
        ('root ::= "a" root "b" | ""', ["", "aabb"], ["aab"]),
        ('root ::= n "\\n" | "(" root ")"\nn ::= [0-9]+ [ \\n]*', ["1\n", "(1 \n\n)"], ["1 "]),
        ('root ::= "a" "bc" | "ab" "d" | "(" root ")"', ["abc", "(abd)"], ["ab"]),
        ('start: "yes" | "no" (", " /[a-z]+/)?', ["yes", "no, never"], ["yes, sure", "No"]),
        ('start: "x=" v\nv: %json {"type": "boolean"}', ["x=true"], ["x=1"]),
    ],
    ids=range(9),
)
def test_a_grammar_allows_its_language_and_no_more(enforced, grammar, fitting, others):
    answer = enforced(grammar=grammar)
    assert [text for text in fitting + others if answer.accepts(text)] == fitting


def test_random_answers_fit_the_same_language_as_a_regular_expression(enforced):
    answer = enforced(grammar='root ::= item{2,3}\nitem ::= "- " [^\\n]{1,4} ("," | "\\n")')
    for seed in range(30):
        assert re.fullmatch(r"(- [^\n]{1,4}[,\n]){2,3}", answer.random_answer(seed))


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ('first ::= "a"', "no rule named root"),
        ('root ::= "a"\n\nb ::= gone', "line 3: there is no rule named gone"),
        ('root ::= "a"\nroot ::= "b"', "line 2: the rule root is there twice"),
        ('root ::= ("a"', r"line 1: a \( in the rule root is never closed"),
        ('root ::= "a', "line 1: .* never closed"),
        (r'root ::= "\q"', "not the escape of a character"),
        ("root ::= a\na ::= [z-a]", "line 2"),
        ("root ::= root", "no text fits it"),
        ('start: "a"\nb: gone(', "line 2"),
        ("start: a\na[temperature=2]: /x/", "line 2: the option temperature"),
        ('start: %json {"$ref": "http://127.0.0.1:9/a.json"}', "refused"),
        ("root ::= " + "(" * 20_000 + '"a"' + ")" * 20_000, "refused"),
        ("#" * 300_000, "over the limit"),
    ],
    ids=range(13),
)
def test_a_refusal_names_the_line_and_the_cause(grammar, message):
    with pytest.raises(BadInput, match=message):
        check_constraint(Request(grammar=grammar))


@pytest.mark.parametrize("token", ["<plan>", "!<plan>"])
def test_a_token_that_the_model_lacks_is_named(enforced, token):
    with pytest.raises(BadInput, match="<plan>"):
        enforced(grammar=f'root ::= {token} "a"')


def test_a_file_saved_on_windows_and_the_flags_together(tmp_path):
    path, settings = tmp_path / "sums.gbnf", Settings(target="model.gguf")
    path.write_bytes(SUMS.replace("\n", "\r\n").encode("utf-8-sig"))
    assert with_constraint(settings, None, path).grammar == SUMS
    with pytest.raises(BadInput, match="only one"):
        with_constraint(settings, "{}", path)
    path.write_text("\n")
    with pytest.raises(BadInput, match="is empty"):
        with_constraint(settings, None, path)
