"""Lookup in the answers that the process has already written."""

from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting._earlier_answers import EarlierAnswers
from specdec_cli.drafting._lookup import Lookup
from specdec_cli.engine._submission import Submission
from tests.support.engines import loaded
from tests.support.tiny_models import write_tiny_model


def test_only_requests_that_are_exact_and_may_reuse_the_past_draw_on_them(tmp_path):
    model = write_tiny_model(tmp_path / "model.gguf")
    values = {"max_tokens": 40, "temperature": 2, "draft_tokens": 8}
    with loaded(model, threads=1, isolated=False, **values) as generate:

        def accepted(reuse=True, **changes):
            request = generate.settings.request.changed(**changes)
            rounds = generate.engine.run(Submission([5, 6, 7], request, reuse=reuse))
            return Statistics.of(rounds).total.accepted

        assert accepted(reuse=False) == accepted() < 5
        assert accepted() >= 33
        assert accepted(reuse=False) < 5
        assert accepted(accept="rejection") < 5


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


def test_a_form_is_guessed_but_not_a_value_on_which_earlier_answers_differ():
    head, tail = [*range(100, 110)], [*range(200, 210)]

    def match(values, written):
        lookup = Lookup()
        for value in values:
            lookup.include([*head, value, 50, *tail])
        lookup.read([1])
        lookup.read([1, *written])
        return lookup.match([], 31)

    assert match([7, 7, 7], head[:6]).tokens == [*head[6:], 7, 50, *tail]
    for values in ([7, 8, 9], [7, 7, 9], [7, 8, 7]):
        assert match(values, head[:6]).tokens == head[6:]
        assert match(values, head).tokens == []
        assert match(values, [*head, 6, 50, *tail[:3]]).tokens == tail[3:]
    # The form before a value says nothing about how that value goes on.
    assert match([7, 8, 9], [*head, 9]).length < match([9, 9, 9], [*head, 9]).length / 2
