"""Lookup in the answers that the process has already written."""

from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting._earlier_answers import EarlierAnswers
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
