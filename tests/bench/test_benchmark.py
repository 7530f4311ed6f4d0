from collections import Counter

import pytest

from specdec_cli._errors import BadInput
from tests.bench.fakes import STOCK_SPEED, FakeTestbed, arm, prepared, prompt, report_of


def test_figures_are_totals_over_the_rounds():
    plain, small = report_of(FakeTestbed()).arms
    assert (plain.name, plain.speedup) == ("plain", 1.0)
    assert (plain.tokens_per_second, small.tokens_per_second) == pytest.approx((10, 15))
    assert (small.name, small.identical, small.tokens_per_round) == ("small k=auto", True, 3)
    assert (small.speedup_low, small.speedup, small.speedup_high) == pytest.approx((1.5,) * 3)
    assert (small.drafted, small.accepted, small.rejected) == (48, 32, 16)
    assert [place.acceptance_rate for place in small.positions.values()] == [1, 1, 0]
    assert (small.first_token_seconds, small.end_to_end_seconds) == pytest.approx((1, 1.4))
    assert list(vars(small.time).values()) == pytest.approx([0.64, 2.24, 0.32])
    assert {name: part.answers for name, part in small.categories.items()} == {"chat": 4, "edit": 4}


def test_arms_take_turns_at_every_place_and_a_prompts_runs_stay_together():
    testbed = FakeTestbed({"small": 1.5, "lookup": 1.1})
    report = report_of(testbed, [arm(), arm("lookup")], runs=3)
    assert [text for _, text in testbed.calls] == sorted(text for _, text in testbed.calls)
    assert len(testbed.calls) == 4 * 3 * 3
    for result in report.arms:
        assert Counter(sample.order for sample in result.samples) == {1: 4, 2: 4, 3: 4}


def test_the_warm_up_is_not_counted_and_its_prefill_is_forgotten():
    class ColdTestbed(FakeTestbed):
        def forget_prompt(self):
            self.warmed = [draft for draft, _ in self.calls]
            super().forget_prompt()

    testbed = ColdTestbed()
    report = report_of(testbed, runs=1)
    assert testbed.warmed == ["none", "small"]
    assert len(testbed.calls) == sum(result.answers for result in report.arms) == 8


def test_later_turns_follow_the_plain_answer_in_every_arm():
    testbed = FakeTestbed()
    conversation = prompt("Hi", later_turns=("And?",))
    report = report_of(testbed, [arm(accept="threshold")], prompts=[conversation], runs=1)
    assert {text for _, text in testbed.calls[2:]} == {"Hi|0123456|And?"}
    assert testbed.loaded >= len("Hi|0123456|And?")
    assert [sample.turn for sample in report.arms[1].samples] == [1, 2]


def test_the_whole_benchmark_holds_the_true_ratio_with_a_noisy_clock():
    held = 0
    for seed in range(1000):
        testbed = FakeTestbed(noise=0.08, seed=seed)
        small = report_of(testbed, [arm(max_tokens=2)], prompts=[prompt("a")], runs=4).arms[1]
        held += small.speedup_low <= 1.5 <= small.speedup_high
    assert 920 <= held <= 980


def test_a_lossy_arm_shows_its_cost_and_may_differ():
    report = report_of(FakeTestbed(), [arm(accept="threshold")])
    lossy = report.arms[1]
    assert (lossy.name, lossy.lossless) == ("small k=auto threshold=0.3", False)
    assert list(vars(lossy.quality_cost).values()) == pytest.approx([8, 1 / 7, 0.1])
    assert not lossy.identical
    assert not report.failures
    assert "lossy" in report.recommendation


def test_stock_plain_decoding_is_a_field_and_not_an_arm():
    assert report_of(FakeTestbed()).arms[1].versus_no_bit_exact is None
    report = report_of(FakeTestbed({"small": 1.1}, slows_plain=True))
    speedups = [result.versus_no_bit_exact.speedup for result in report.arms]
    assert speedups == pytest.approx([1 / STOCK_SPEED, 1.1 / STOCK_SPEED])
    assert "--no-bit-exact` is faster still" in report.recommendation


def test_repeated_settings_are_one_arm_and_namesakes_are_told_apart():
    testbed = FakeTestbed({"a/small": 1.2, "b/small": 1.4})
    candidates = [
        arm("none", draft_tokens=1),
        arm("none"),
        *map(arm, ["a/small"] * 2),
        arm("b/small"),
    ]
    names = [result.name for result in report_of(testbed, candidates).arms]
    assert names == ["plain", "plain again", "small k=auto", "small k=auto #2"]


@pytest.mark.parametrize(
    ("testbed", "candidates", "advice"),
    [
        (
            FakeTestbed({"small": 1.5, "lookup": 1.2}),
            [arm("lookup"), arm(draft_tokens=4)],
            "Use `--draft small -k 4`: it decodes at 1.50x",
        ),
        (
            FakeTestbed({"small": 1.5, "lookup": 1.2}),
            [arm("lookup"), arm(accept="threshold")],
            "Use `--draft lookup`",
        ),
        (FakeTestbed({"small": 0.6}), [arm()], "Do not use this draft: small k=auto is a slowdown"),
        (FakeTestbed({"small": 1.0}, noise=0.01), [arm()], "is no gain"),
        (FakeTestbed({"small": 1.0}, noise=0.4), [arm()], "The noise is too large to tell"),
        (FakeTestbed(wrong=["small"]), [arm()], "it changed the output"),
        (FakeTestbed(), [arm("none")], "against itself read 1.00x"),
    ],
)
def test_the_recommendation(testbed, candidates, advice):
    assert advice in report_of(testbed, candidates).recommendation


@pytest.mark.parametrize(
    ("lookup", "noise", "verdict", "words"),
    [
        (2.0, 0.01, "faster", "It beats the runner-up, lookup k=auto, at 1.5"),
        (2.999, 0.01, "same", "It ties with the runner-up"),
        (2.9, 0.2, "unclear", "Whether it beats the runner-up"),
    ],
)
def test_the_advice_says_whether_the_best_beats_the_runner_up(lookup, noise, verdict, words):
    testbed = FakeTestbed({"small": 3.0, "lookup": lookup, "tiny": 1.2}, noise=noise)
    report = report_of(testbed, [arm("tiny"), arm("lookup"), arm()], runs=3)
    assert {report.lead.best, report.lead.runner_up} == {"small k=auto", "lookup k=auto"}
    assert report.lead.verdict == verdict
    assert words in report.recommendation


def test_one_measurement_has_no_interval_and_says_so():
    report = report_of(FakeTestbed(), prompts=[prompt("a")], runs=1)
    assert (report.arms[1].speedup_low, report.arms[1].speedup_high) == (None, None)
    assert "no interval" in report.warnings[0]


def test_an_interruption_keeps_only_what_every_arm_finished():
    benchmark = prepared(FakeTestbed(interrupt_at=7), min_speedup=9)
    with pytest.raises(KeyboardInterrupt):
        benchmark.run()
    report = benchmark.report()
    assert report.partial
    assert [result.answers for result in report.arms] == [3, 3]
    assert "3 of 8" in report.warnings[0]
    assert report.gates == []


def test_one_token_cannot_be_timed():
    with pytest.raises(BadInput, match="--max-tokens should be 2 or more"):
        prepared(FakeTestbed(), [arm(max_tokens=1)])
