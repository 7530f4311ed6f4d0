import json
from types import SimpleNamespace

import pytest
from specdec_cli.backend._graph_hook import can_hook

from specdec_cli._reporter import SilentReporter
from specdec_cli.backend import _cache_layout, _calibration, _probe
from specdec_cli.backend._context import Context
from specdec_cli.backend._probe import Probe
from tests.support.sessions import loaded
from tests.support.tiny_models import write_tiny_model


@pytest.fixture
def model(tmp_path):
    return write_tiny_model(tmp_path / "m.gguf", quant="Q8_0")


@pytest.fixture
def measurements(monkeypatch):
    """Grows by one for each calibration. The machine counts as busy, so none is timed again."""
    made, costs = [], Probe.costs
    monkeypatch.setattr(Probe, "costs", lambda *given: made.append(1) or costs(*given))
    monkeypatch.setattr(_calibration, "idle_cores", lambda: 0)
    return made


def describe(model, **values):
    with loaded(model, **{"threads": 1, **values}) as generate:
        found = generate.engine.describe()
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
        lambda text: json.dumps(json.loads(text) | {"exact_widths": [1, 999]}),
        lambda text: json.dumps(json.loads(text) | {"costs": {"by_width": {"1": 0}}}),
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
    kernels, widths = describe(model)
    assert (kernels, widths[:2]) == ("padded", [2, 3])


def test_where_nothing_is_exact_it_says_so_and_goes_on(model, monkeypatch):
    disturb(monkeypatch, lambda width, position: 0.01 * width)
    reporter = SilentReporter()
    with loaded(model, reporter=reporter, threads=1, max_tokens=9) as generate:
        assert not generate.engine.bit_exact(generate.settings)
        assert len(generate("Hello").tokens) == 9
    assert ["No configuration is bit-exact" in notice for notice in reporter.notices] == [True]


def test_a_profile_may_put_other_kernels_first(model):
    assert describe(model, kernels="padded-unpacked")[0] == "padded-unpacked"


def test_widths_that_see_the_next_block_of_the_cache_sooner_are_told_apart(model, monkeypatch):
    disturb(monkeypatch, lambda width, position: 0.01 * (position + width > 256) + (width < 9))
    with loaded(model, threads=1) as generate:
        assert not {9, 16} <= set(generate.engine.describe()["widths"])


def test_a_gpu_is_probed_at_a_long_context_too(model, monkeypatch):
    disturb(monkeypatch, lambda width, position: 0.01 * (width > 4 and position > 2000))
    with loaded(model, threads=1, bit_exact=False) as generate:
        calibrator = _calibration.Calibrator(generate.engine._weights, 1, SilentReporter())
        calibrator._on_cpu = False
        assert calibrator.for_target(bit_exact=True, kernels=None).exact_widths == (1, 2, 3, 4)


def stripes_that_cost(monkeypatch, share, offset=lambda width: 0.0):
    """On a fake clock, a striped call takes `share` of the time, and shifts logits by `offset`."""
    now, decode = [0.0], Context.decode
    monkeypatch.setattr(_probe, "time", SimpleNamespace(perf_counter=lambda: now[0]))

    def timed(self, tokens, position, rows):
        striped = bool(self.striper and len(tokens) in self.striper.widths)
        now[0] += len(tokens) * (share(len(tokens)) if striped else 1.0)
        return decode(self, tokens, position, rows) + striped * offset(len(tokens))

    monkeypatch.setattr(Context, "decode", timed)


@pytest.mark.parametrize("bit_exact", [True, False])
@pytest.mark.parametrize(("share", "kept"), [(0.6, True), (0.9, True), (0.98, False)])
def test_stripes_are_kept_only_where_they_pay(model, monkeypatch, share, kept, bit_exact):
    stripes_that_cost(monkeypatch, lambda width: share)
    with loaded(model, threads=1, bit_exact=bit_exact) as generate:
        engine = generate.engine
        kept = kept and can_hook(engine._weights)
        assert engine.describe()["striped"] == kept
        assert bool(engine.target(generate.settings).model.context.striper) == kept
        assert engine.cost_curve()[6] == pytest.approx(6 * share if kept else 6)
        assert engine.cost_curve()[8] == pytest.approx(8)


@pytest.mark.parametrize(("share", "kept"), [(0.98, True), (1.02, False)])
def test_a_small_gain_will_do_where_the_graph_is_hooked_anyway(model, monkeypatch, share, kept):
    monkeypatch.setattr(_cache_layout, "_LEAST_BYTES_PER_TOKEN", 0)
    stripes_that_cost(monkeypatch, lambda width: share)
    with loaded(model, threads=1) as generate:
        engine = generate.engine
        assert engine.describe()["striped"] == (kept and can_hook(engine._weights))


def test_a_draft_takes_stock_kernels_and_is_priced_as_it_is_striped(model, monkeypatch):
    stripes_that_cost(monkeypatch, lambda width: 0.6)
    with loaded(model, threads=1, bit_exact=False) as generate:
        weights = generate.engine._weights
        found = _calibration.Calibrator(weights, 1, SilentReporter()).for_draft()
    assert (found.kernels, found.exact_widths) == ("stock", None)
    assert found.striped_widths == ((2, 3, 4, 5, 6, 7) if can_hook(weights) else ())
    assert found.costs.by_width[5] == pytest.approx(3 if can_hook(weights) else 5)


def test_one_width_that_gains_nothing_does_not_cost_the_others_their_stripes(model, monkeypatch):
    stripes_that_cost(monkeypatch, lambda width: 1.1 if width == 4 else 0.85)
    with loaded(model, threads=1) as generate:
        assert generate.engine.describe()["striped"] == can_hook(generate.engine._weights)


@pytest.mark.parametrize("differing", [2, 7])
def test_stripes_that_change_a_logit_are_dropped(model, monkeypatch, differing):
    stripes_that_cost(monkeypatch, lambda width: 0.5, lambda width: 0.01 * (width == differing))
    with loaded(model, threads=1) as generate:
        found = generate.engine.describe()
    assert not found["striped"]
    assert differing in found["widths"]
