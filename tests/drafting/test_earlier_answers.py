"""Lookup in the answers that the process has already written."""

from specdec_cli.config._settings import Request
from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting._earlier_answers import EarlierAnswers
from specdec_cli.drafting._experience import Experience
from specdec_cli.engine._strategy import policy_for
from tests.support.table_models import TableModel, curve_of, random_table, run

TABLE = random_table(1, size=60, spread=8)
RULE = Exact(Sampler(temperature=1, seed=1))


def asker():
    experience = Experience(curve_of(lambda width: 0.9 + 0.1 * width))

    def ask(prompt, **values):
        policy = policy_for(Request(draft="lookup", **values), None, experience, ())
        return Statistics.of(run(TableModel(TABLE), prompt, policy, RULE, 40))

    return ask


def test_an_answer_that_was_given_before_is_guessed_to_its_end():
    ask = asker()
    first, second = ask([7, 0, 1]), ask([8, 0, 1])
    assert first.tokens == second.tokens
    assert first.total.accepted < 5
    assert second.total.accepted >= 32


def test_the_other_rules_neither_use_them_nor_add_to_them():
    ask = asker()
    for accept in ("threshold", "exact", "threshold"):
        assert ask([7, 0, 1], accept=accept).total.accepted < 5


def test_the_answer_to_the_most_similar_prompt_comes_first_and_then_the_latest():
    earlier = EarlierAnswers()
    for prompt, answer in (([1, 2, 3, 9], [10]), ([4, 5, 6, 9], [20]), ([7, 8, 7, 9], [30])):
        earlier.add(prompt, answer)
    assert earlier.to_prompts_like([1, 2, 0, 9]) == [[9, 10], [9, 30], [9, 20]]
    assert earlier.to_prompts_like([0, 5, 6, 9])[0] == [9, 20]


def test_the_memory_and_the_search_are_bounded():
    earlier = EarlierAnswers()
    for number in range(300):
        earlier.add([number] * 5000, [number] * 5000)
    assert earlier.to_prompts_like([0]) == [[299] * 1024]
    assert earlier.to_prompts_like([200]) == [[200] * 1024]
