import json

import pytest

from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._context import Context
from specdec_cli.backend.calibration import _calibrator as _calibration
from specdec_cli.backend.calibration._probe import Probe
from tests.support.engines import loaded
from tests.support.tiny_models import write_tiny_model


@pytest.fixture
def model(tmp_path):
    return write_tiny_model(tmp_path / "m.gguf", quant="Q8_0")


@pytest.fixture
def measurements(monkeypatch):
    """Grows by one for each calibration. The machine counts as busy, so none is timed again."""
    made, costs = [], Probe.costs
    monkeypatch.setattr(
        Probe, "costs", lambda *given, **named: made.append(1) or costs(*given, **named)
    )
    monkeypatch.setattr(_calibration, "idle_cores", lambda: 0)
    return made


def describe(model, **values):
    with loaded(model, **{"threads": 1, "kernels": "flash", **values}) as generate:
        found = generate.models.describe()
    return found["kernels"], found["widths"]


def test_it_is_paid_for_once_for_each_thread_count(model, measurements):
    assert describe(model) == describe(model, ctx=700, draft_tokens=9, max_tokens=5)
    assert len(measurements) == 1
    describe(model, threads=2)
    assert len(measurements) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:-9],
        lambda text: json.dumps(json.loads(text) | {"kernels": "fancy"}),
        lambda text: json.dumps(json.loads(text) | {"exact_sizes": [1, 999]}),
        lambda text: json.dumps(json.loads(text) | {"costs": {"by_size": {"1": 0}}}),
    ],
)
def test_a_damaged_cache_is_measured_again(model, measurements, specdec_home, damage):
    first = describe(model)
    (stored,) = (specdec_home / "calibration").iterdir()
    stored.write_text(damage(stored.read_text()))
    assert describe(model) == first
    assert len(measurements) == 2


def test_a_cache_that_cannot_be_written_stops_nothing(model, specdec_home):
    specdec_home.write_text("A file where the folder should be defeats even root.")
    assert describe(model)[1]


def test_costs_from_a_busy_machine_are_taken_again_on_a_quiet_one(model, measurements, monkeypatch):
    monkeypatch.setattr(_calibration.time, "process_time", lambda: 0.0)
    first = describe(model)
    monkeypatch.setattr(_calibration, "idle_cores", lambda: 99)
    assert [describe(model) for _ in range(4)] == [first] * 4
    assert len(measurements) == 3


def disturb(monkeypatch, offset):
    """Shift the logits by `offset(width, position)`, as a change of kernel would."""
    decode = Context.decode

    def disturbed(self, tokens, position, rows):
        return decode(self, tokens, position, rows) + offset(len(tokens), position)

    monkeypatch.setattr(Context, "decode", disturbed)


def test_widths_that_differ_only_past_256_tokens_are_left_out(model, monkeypatch):
    disturb(monkeypatch, lambda width, position: 0.01 * (width > 3 and position + width > 256))
    assert describe(model)[1] == [1, 2, 3]


def test_single_rows_are_padded_where_they_differ(model, monkeypatch):
    disturb(monkeypatch, lambda width, position: 0.01 * (width == 1))
    monkeypatch.setattr(_calibration, "takes_native", lambda *given: False)
    kernels, widths = describe(model, kernels="auto")
    assert (kernels, widths[:2]) == ("padded", [2, 3])


def test_where_nothing_is_exact_it_says_so_and_goes_on(model, monkeypatch):
    disturb(monkeypatch, lambda width, position: 0.01 * width)
    reporter = SilentReporter()
    with loaded(model, reporter=reporter, threads=1, kernels="flash", max_tokens=9) as generate:
        assert not generate.models.bit_exact
        assert len(generate("Hello").tokens) == 9
    assert ["No configuration is bit-exact" in notice for notice in reporter.notices] == [True]


def test_a_profile_may_put_other_kernels_first(model):
    assert describe(model, kernels="padded-unpacked")[0] == "padded-unpacked"


def test_widths_that_see_the_next_block_of_the_cache_sooner_are_told_apart(model, monkeypatch):
    disturb(monkeypatch, lambda width, position: 0.01 * (position + width > 256) + (width < 9))
    with loaded(model, threads=1, kernels="flash") as generate:
        assert not {9, 16} <= set(generate.models.describe()["widths"])
