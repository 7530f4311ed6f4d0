from specdec_cli._reporter import SilentReporter
from specdec_cli.engine.assembly._prediction import searched_part


def test_a_prediction_far_longer_than_the_answer_is_cut_with_one_notice():
    text, reporter = "a" + "é" * 2**20, SilentReporter()
    assert searched_part(text, 2**19, reporter) == text and not reporter.notices
    for _ in range(2):
        assert searched_part(text, 8, reporter) == text[: 2**17]
    assert ["first 256 KiB" in each for each in reporter.notices] == [True]
