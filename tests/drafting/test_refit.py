"""Recording, replay and the fit, and what the fitted policy does with the recorded answers."""

from statistics import geometric_mean

import numpy as np
import pytest

from benchmarks.policy.machines import MACHINES
from benchmarks.policy.odds_fit import fitted_odds, log_loss, regress
from benchmarks.policy.recording import (
    EXTRACTION_JOB,
    OTHER_TOKENIZER,
    SAME_TOKENIZER,
    Recording,
    read_recordings,
    record,
)
from benchmarks.policy.simulation import gain_from_earlier_answers, simulate
from specdec_cli._errors import BadInput
from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._costs import CostCurve
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting import _constants
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import FixedLength, NoGuesses
from tests.support.engines import loaded
from tests.support.table_models import TableModel, model_drafter, random_table, run, similar_table
from tests.support.tiny_models import write_tiny_model

RECORDINGS = read_recordings(SAME_TOKENIZER)
# Another target, tokenizer and seeds. The odds were never fitted to these.
UNSEEN = read_recordings(OTHER_TOKENIZER)
CPU = MACHINES["AVX-512 VNNI, Q8_0"]


def speedup(recordings, machine=CPU, **setup):
    outcomes = [simulate(each, machine, **setup) for each in recordings]
    return geometric_mean(each.plain_seconds / each.seconds for each in outcomes)


@pytest.mark.parametrize("temperature", [0, 0.9])
def test_a_model_that_drafts_for_itself_is_recorded_as_always_right(temperature, tmp_path):
    model = write_tiny_model(tmp_path / "model.gguf", "llama", quant="Q8_0")
    with loaded(model, model, threads=1, max_tokens=12, temperature=temperature) as generate:
        recording = record(generate.engine, "chat", [5, 6, 7], generate.settings)
        assert recording.answer == generate([5, 6, 7], draft="none").tokens
    assert recording.guesses == recording.answer
    (tmp_path / "one.jsonl").write_text(recording.as_line() + "\n")
    assert read_recordings(tmp_path / "one.jsonl") == [recording]


def test_a_draft_with_another_tokenizer_is_recorded_in_the_targets_tokens(tmp_path):
    target = write_tiny_model(tmp_path / "target.gguf")
    draft = write_tiny_model(tmp_path / "draft.gguf", tokenizer="other")
    with loaded(target, draft, threads=1, max_tokens=30) as generate:
        recording = record(generate.engine, "chat", [65, 66, 67], generate.settings)
    assert recording.foreign
    assert np.mean(np.equal(recording.guesses, recording.answer)) > 0.8


@pytest.mark.parametrize("text", ["", "[]", "{", '{"version": 2}', '{"version": 1}'])
def test_a_file_without_recordings_is_named(text, tmp_path):
    (tmp_path / "bad.jsonl").write_text(text)
    with pytest.raises(BadInput, match=r"bad\.jsonl holds no recordings"):
        read_recordings(tmp_path / "bad.jsonl")


def test_a_replay_has_the_rounds_and_the_time_of_the_real_loop():
    table, rule = random_table(1, size=60, spread=8), Exact(Sampler(temperature=1, seed=1))
    draft = TableModel(similar_table(table, 2, error=2))
    text = [0, 1, *Statistics.of(run(TableModel(table), [0, 1], NoGuesses(), rule, 80)).tokens]
    proposals = [rule.propose(draft.row(text[:at]), text[:at], 2) for at in range(2, len(text))]
    guesses, certainties, _ = zip(*proposals, strict=True)
    recording = Recording("chat", 1, text[:2], text[2:], [], list(guesses), list(certainties))

    draft.cost = lambda width: CostCurve(CPU.draft).seconds(width, 0)
    target = TableModel(table, draft.clock, lambda width: CostCurve(CPU.target).seconds(width, 0))
    policy = FixedLength(model_drafter(draft, rule, LookupDrafter()), 4)
    real = run(target, [0, 1], policy, rule, 80)
    replayed = simulate(recording, CPU, 4)
    assert [each.tokens for each in replayed.rounds] == [each.tokens for each in real[1:]]
    assert replayed.seconds == pytest.approx(Statistics.of(real).decode_seconds, rel=0.005)


def test_the_regression_finds_the_weights_that_made_its_data():
    dice = np.random.default_rng(0)
    features = np.column_stack([np.ones(8000), dice.normal(size=(8000, 2))])
    right = dice.logistic(size=8000) < features @ [0.5, -1.0, 2.0]
    assert regress(list(zip(features, right, strict=True))) == pytest.approx((0.5, -1, 2), abs=0.1)


def test_the_odds_are_the_fit_of_the_committed_recordings():
    for name, value in fitted_odds(RECORDINGS).items():
        assert getattr(_constants, name) == pytest.approx(value, abs=0.011), name


def test_a_fit_foretells_the_answers_to_prompts_that_it_has_not_seen():
    seen = [each for each in RECORDINGS if each.category in ("chat", "edit", "math")]
    unseen = [each for each in RECORDINGS if each not in seen]
    fit = fitted_odds(seen)
    even_odds = {name: (0, 0, 0, 0)[: np.size(odds)] for name, odds in fit.items()}
    assert log_loss(unseen, fit) < 1.03 * log_loss(unseen, fitted_odds(unseen))
    assert log_loss(unseen, fit) < 0.75 * log_loss(unseen, even_odds)


def test_the_odds_suit_a_draft_with_another_tokenizer_nearly_as_well_as_its_own_fit():
    assert log_loss(UNSEEN, vars(_constants)) < 1.03 * log_loss(UNSEEN, fitted_odds(UNSEEN))


@pytest.mark.parametrize("name", MACHINES)
def test_auto_beats_plain_decoding_and_fixed_lengths_on_unseen_answers(name):
    fixed = [speedup(UNSEEN[::4], MACHINES[name], length=length) for length in (1, 3)]
    assert speedup(UNSEEN[::4], MACHINES[name]) > max(1, *fixed)


def test_a_draft_that_is_slow_to_catch_up_does_not_lose_to_plain_decoding():
    assert speedup(UNSEEN, MACHINES["llama.cpp's CPU kernels"]) > 1


def test_earlier_answers_speed_up_a_repetitive_job_and_cost_nothing_elsewhere():
    machine = MACHINES["AVX2, SmolLM3"]
    assert gain_from_earlier_answers(read_recordings(EXTRACTION_JOB), machine) > 1.1
    assert gain_from_earlier_answers(RECORDINGS[:21], machine) > 0.99
