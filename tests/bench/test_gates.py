import json
from pathlib import Path

import pytest

from specdec_cli._errors import BadInput
from specdec_cli.evaluation.bench._baseline import Baseline
from specdec_cli.evaluation.bench._gates import Gates
from tests.bench.fakes import PROMPTS, FakeTestbed, arm, prepared, prompt, report_of

# Written by the first release, from the fake testbed. Never regenerate it.
SCHEMA_1 = Path(__file__).with_name("baseline-schema-1.json")


@pytest.fixture
def saved(tmp_path):
    def saved(report, encoding="utf-8", **changes):
        path = tmp_path / "old.json"
        path.write_text(json.dumps(report.as_json() | changes), encoding)
        return Baseline.read(path)

    return saved


def test_every_speculative_arm_must_reach_the_minimum():
    testbed = FakeTestbed({"small": 1.5, "lookup": 1.1})
    report = report_of(testbed, [arm(), arm("lookup"), arm("none")], min_speedup=1.25)
    [failure] = report.failures
    assert (failure.gate, failure.arm) == ("min-speedup", "lookup k=auto")
    assert "0.150 short of the required 1.25x" in failure.message


def test_the_minimum_judges_the_estimate_and_not_the_interval():
    small = report_of(FakeTestbed(noise=0.2)).arms[1]
    below, above = (small.speedup_low + small.speedup) / 2, (small.speedup + small.speedup_high) / 2
    assert not report_of(FakeTestbed(noise=0.2), min_speedup=below).failures
    assert report_of(FakeTestbed(noise=0.2), min_speedup=above).failures


def test_a_minimum_is_not_met_by_having_nothing_to_judge():
    assert report_of(FakeTestbed(), [arm("none")], min_speedup=1.2).failures


def test_an_exact_arm_that_differs_fails_with_the_place():
    [failure] = report_of(FakeTestbed(wrong=["small"])).failures
    assert failure.gate == "identical"
    assert "8 of 8 answers, first at token 4 of prompt 1 (chat)" in failure.message


@pytest.mark.parametrize("choice", [{"bit_exact": False}, {"accept": "rejection"}])
def test_a_difference_fails_nothing_where_sameness_was_not_promised(choice):
    report = report_of(FakeTestbed(wrong=["small"]), [arm(**choice)])
    assert not report.arms[1].identical
    assert not report.failures


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize(
    ("speed", "noise", "fails", "words"),
    [
        (1.2, 0.01, True, "where a fall of 10% is allowed"),
        (1.42, 0.001, False, "a change of -5."),
        (1.8, 0.01, False, "a change of +"),
        (1.25, 0.3, False, "the noise is too large"),
    ],
)
def test_a_regression_must_pass_the_limit_and_the_noise(saved, runs, speed, noise, fails, words):
    baseline = saved(report_of(FakeTestbed(noise=0.001, seed=1), runs=runs))
    testbed = FakeTestbed({"small": speed}, noise=noise, seed=0)
    gate = report_of(testbed, runs=runs, baseline=baseline, max_regression=10).gates[-1]
    assert (gate.gate, gate.passed) == ("max-regression", not fails)
    assert words in gate.message


def test_a_slower_machine_is_no_regression_but_gets_a_warning(saved):
    baseline = saved(report_of(FakeTestbed()))
    testbed = FakeTestbed({"none": 0.5, "small": 0.75}, threads=1)
    report = report_of(testbed, baseline=baseline)
    assert not report.failures
    assert "other hardware (threads 2 there and 1 here)" in report.warnings[0]


@pytest.mark.parametrize(("before", "now"), [(0.001, 0.4), (0.4, 0.001), (0.001, 0.001)])
def test_a_gate_says_when_it_could_not_have_seen_the_fall_that_it_allows(saved, before, now):
    baseline = saved(report_of(FakeTestbed(noise=before, seed=3)))
    report = report_of(FakeTestbed(noise=now, seed=3), baseline=baseline, max_regression=10)
    blind = max(before, now) > 0.1
    assert (report.gates[-1].passed, report.gates[-1].conclusive) == (True, not blind)
    assert any("could not have seen a fall of 10%" in text for text in report.warnings) == blind


def test_a_minimum_that_is_met_within_the_noise_says_so():
    small = report_of(FakeTestbed(noise=0.2)).arms[1]
    [warning] = report_of(FakeTestbed(noise=0.2), min_speedup=small.speedup - 0.01).warnings
    assert "min-speedup passed, but is inconclusive" in warning
    assert not report_of(FakeTestbed(noise=0.2), min_speedup=small.speedup_low - 0.01).warnings


@pytest.mark.parametrize(
    ("facts", "settings", "difference"),
    [
        ({"kernels": "native"}, {}, "other kernels (kernels flash there and native here)"),
        ({"build": {"features": "CUDA"}}, {}, "features AVX2 there and CUDA here"),
        ({"versions": {"specdec": "9"}}, {}, "there and 9 here"),
        ({}, {"gpu_layers": 3}, "other settings (gpu_layers"),
    ],
)
def test_whatever_else_a_speedup_depends_on_is_named(saved, facts, settings, difference):
    usual = {"kernels": "flash", "build": {"features": "AVX2"}}
    baseline = saved(report_of(FakeTestbed(**usual)))
    report = report_of(FakeTestbed(**usual | facts), [arm(**settings)], baseline=baseline)
    [warning] = report.warnings
    assert difference in warning


@pytest.mark.parametrize("setting", [{"json_schema": {}}, {"grammar": "x"}, {"reasoning": "off"}])
def test_a_setting_that_an_old_baseline_lacks_counts_as_unset_there(setting):
    choices = {"prompts": PROMPTS[:1], "runs": 3, "baseline": Baseline.read(SCHEMA_1)}
    with pytest.raises(BadInput, match=f"its {next(iter(setting))} was"):
        prepared(FakeTestbed(), [arm(**setting)], **choices)
    assert not report_of(FakeTestbed(), [arm(reasoning="hide")], **choices).failures


OTHER_TARGET = {"name": "huge", "quant": "F16", "fingerprint": "f"}


@pytest.mark.parametrize(
    ("testbed", "choices", "difference"),
    [
        (FakeTestbed(target=OTHER_TARGET), {}, "its target was big .*, not huge"),
        (FakeTestbed({"tiny": 1}), {"candidates": [arm("tiny")]}, "draft was small .*, not tiny"),
        (FakeTestbed(), {"prompts": PROMPTS[:3]}, "4 prompts from mine.txt, not 3"),
        (FakeTestbed(), {"prompts": [*PROMPTS[:3], prompt("x")]}, "its prompt 4"),
        (FakeTestbed(), {"candidates": [arm(max_tokens=9)]}, "max_tokens was 7, not 9"),
        (FakeTestbed(), {"candidates": [arm(draft_tokens=2)]}, "no arm `small k=2`"),
    ],
)
def test_a_baseline_of_something_else_is_refused_unmeasured(saved, testbed, choices, difference):
    baseline = saved(report_of(FakeTestbed()))
    with pytest.raises(BadInput, match=difference):
        prepared(testbed, baseline=baseline, **choices)
    assert testbed.calls == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"schema": 2}, "has schema 2"),
        ({"partial": True}, "interrupted"),
        ({"arms": []}, "no arm `plain`"),
        ({"environment": {}}, "environment.target: Field required"),
    ],
)
def test_an_unusable_baseline_is_refused(saved, changes, message):
    with pytest.raises(BadInput, match=message):
        saved(report_of(FakeTestbed()), **changes)


@pytest.mark.parametrize(
    "text", ["", "arm,category", "[]", '{"schema": 1, "te', "[" * 10_000], ids=len
)
def test_a_file_that_is_no_report_is_refused(tmp_path, text):
    (tmp_path / "old.json").write_text(text)
    with pytest.raises(BadInput, match="is not the JSON of `specdec bench`"):
        Baseline.read(tmp_path / "old.json")


def test_one_measurement_cannot_show_a_regression(saved):
    with pytest.raises(BadInput, match="one measurement"):
        saved(report_of(FakeTestbed(), prompts=PROMPTS[:1], runs=1))
    baseline = saved(report_of(FakeTestbed(), prompts=PROMPTS[:1]))
    with pytest.raises(BadInput, match="two or more measurements"):
        prepared(FakeTestbed(), prompts=PROMPTS[:1], runs=1, baseline=baseline)


def test_a_baseline_that_powershell_redirected_opens(saved):
    assert saved(report_of(FakeTestbed()), "utf-16").arm("plain").speedup == 1


def test_a_schema_1_baseline_still_gates():
    choices = {"prompts": PROMPTS[:1], "runs": 3, "baseline": Baseline.read(SCHEMA_1)}
    assert not report_of(FakeTestbed({"small": 1.5}), **choices).failures
    assert report_of(FakeTestbed({"small": 1.2}), **choices).failures


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"min_speedup": float("nan")}, "--min-speedup"),
        ({"min_speedup": -1}, "--min-speedup"),
        ({"max_regression": 100}, "--max-regression should"),
        ({"max_regression": 5}, "needs --baseline"),
    ],
)
def test_senseless_gates_are_refused(values, message):
    with pytest.raises(BadInput, match=message):
        Gates(**values)
