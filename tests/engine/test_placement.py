"""Fitting models to a GPU's memory: headers of real size, and real loads on a stand-in."""

import re
from dataclasses import replace

import pytest

from specdec_cli._reporter import SilentReporter
from specdec_cli.backend import _kernels, _library
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.placement import _devices
from specdec_cli.backend.placement._devices import Device, Placement
from specdec_cli.backend.placement._footprint import footprint
from specdec_cli.commands._settings import settings_from
from specdec_cli.config._settings import Settings
from specdec_cli.engine.loading import _placement
from specdec_cli.engine.loading._placement import Fitter, place_models
from specdec_cli.models.gguf._header import read_header
from tests.support.engines import loaded
from tests.support.stand_in_gpus import GB, plug_in, stand_in_gpu
from tests.support.tiny_models import write_tiny_model

MB = 10**6
no_gpu = pytest.mark.skipif(not _devices.accelerators(), reason="this build sees no accelerator")


@pytest.fixture
def sized(tmp_path):
    """A header whose layers each hold so many MB, and 4 kB of cache for a token."""
    tiny = read_header(write_tiny_model(tmp_path / "m.gguf"))

    def sized(name, layers, dense, experts=0):
        tensors = {"token_embd.weight": 400 * MB}
        for index in range(layers):
            tensors |= {f"blk.{index}.attn_{part}.weight": dense * MB // 4 for part in "qkvo"}
            for part in ("up", "down", "gate") if experts else ():
                tensors[f"blk.{index}.ffn_{part}_exps.weight"] = experts * MB // 3
        sizes = {"layers": layers, "kv_bytes_per_token": 4000 * layers, "tensor_bytes": tensors}
        return replace(tiny, name=name, fingerprint=name, trained_context=2**17, **sizes)

    return sized


@pytest.fixture
def dense(sized):
    return sized("dense", 64, 300)


@pytest.fixture
def fitted(monkeypatch):
    def fitted(target, *free, draft=None, room=0, **values):
        gpus = [
            Device(index, "cuda", f"CUDA{index}", "A card", int(size * GB), 32 * GB)
            for index, size in enumerate(free)
        ]
        plug_in(monkeypatch, *gpus)
        options, reporter = Settings(target="m.gguf", **values), SilentReporter()
        offered, drafts = place_models(options, reporter), [draft] if draft else []
        fitter = Fitter(options, room, reporter)
        placement = fitter.target(target, offered[0], drafts)
        fitted.draft, fitted.notices = fitter.drafts(drafts, offered[1]), reporter.notices
        return placement

    return fitted


def dense_bytes(layers, context=8192):
    return 400 * MB + (layers - 1) * (300 * MB + 4000 * context)


def test_a_model_that_fits_goes_whole_without_a_word(fitted, dense, sized):
    placement = fitted(dense, 30, draft=sized("draft", 28, 20))
    assert (placement.layers, fitted.draft.layers, fitted.notices) == (-1, -1, [])


@pytest.mark.parametrize("free", [6, 12, 20])
def test_layers_are_fitted_with_room_for_the_draft_and_both_caches(fitted, dense, sized, free):
    placement = fitted(dense, free, draft=sized("draft", 28, 20))
    draft_bytes = 400 * MB + 28 * (20 * MB + 4000 * 8192)
    assert 1 * GB < free * GB - dense_bytes(placement.layers) - draft_bytes < 2.2 * GB
    assert fitted.draft.layers == -1
    (notice,) = fitted.notices
    assert f"--gpu-layers {placement.layers} " in notice


@pytest.mark.parametrize("long", [{"ctx": 60000}, {"room": 60000}])
def test_a_long_context_takes_the_place_of_layers(fitted, dense, long):
    assert 8 * GB < dense_bytes(fitted(dense, 12, **long).layers, 60000) < 11 * GB


def test_experts_leave_the_gpu_before_layers_do(fitted, sized):
    placement = fitted(sized("moe", 48, 20, experts=360), 12)
    assert placement.layers == -1
    on_gpu = 400 * MB + 48 * (20 * MB + 4000 * 8192) + (48 - placement.cpu_experts) * 360 * MB
    assert 8.5 * GB < on_gpu < 11 * GB
    assert f"--n-cpu-moe {placement.cpu_experts}" in fitted.notices[0]
    cramped = fitted(sized("other", 48, 20, experts=360), 3)
    assert (0 < cramped.layers < 48, cramped.cpu_experts) == (True, 48)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"cpu_moe": True}, (-1, 48)),
        ({"n_cpu_moe": 40}, (-1, 40)),
        ({"n_cpu_moe": 999}, (-1, 48)),
        ({"gpu_layers": "all"}, (-1, 0)),
        ({"gpu_layers": 45, "n_cpu_moe": 3}, (45, 3)),
    ],
)
def test_what_is_given_is_kept_whether_it_fits_or_not(fitted, sized, values, expected):
    placement = fitted(sized("moe", 48, 20, experts=360), 12, **values)
    assert ((placement.layers, placement.cpu_experts), fitted.notices) == (expected, [])


def test_a_flag_that_can_have_no_effect_is_named(fitted, dense, sized):
    assert fitted(dense, 30, cpu_moe=True).cpu_experts == 0
    assert "has no experts" in fitted.notices[0]
    assert fitted(sized("moe", 8, 20, experts=360), 30, cpu_moe=True, n_cpu_moe=2).cpu_experts == 8
    assert "--n-cpu-moe has no effect" in fitted.notices[0]


def test_a_full_gpu_leaves_the_model_on_the_cpu_and_says_so(fitted, dense):
    assert fitted(dense, 1) == fitted(dense, 1.1) == Placement()
    assert "--gpu-layers 0" in fitted.notices[0]


@pytest.mark.parametrize("gpus", [1, 2])
@pytest.mark.parametrize("first", [12, 23.2])
def test_a_small_change_in_free_memory_moves_nothing(fitted, dense, gpus, first):
    def where(change):
        return str(fitted(dense, first / gpus + change, *[first / gpus] * (gpus - 1)))

    places = {where(change) for change in (0, -0.4, 0.4, -0.2, 0.8, 0)}
    assert len(places) == 1


@pytest.mark.parametrize(("first", "then"), [(12, 8), (12, 16), (30, 12), (12, 30), (1, 30)])
def test_a_large_change_moves_the_model_with_a_word(fitted, dense, first, then):
    before, after = fitted(dense, first), fitted(dense, then)
    assert str(before) != str(after)
    assert "tokens may differ" in fitted.notices[-1]
    assert fitted(dense, then) == after
    assert not any("tokens may differ" in notice for notice in fitted.notices)


@pytest.mark.parametrize("free", [12, 23.2])
@pytest.mark.parametrize("order", [1, -1])
def test_the_drafter_never_moves_the_target(fitted, dense, sized, free, order):
    drafts = [None, sized("small", 28, 20), sized("large", 36, 100)][::order]
    assert len({fitted(dense, free, draft=draft) for draft in drafts}) == 1


def test_a_draft_takes_what_a_whole_target_leaves(fitted, dense, sized):
    assert fitted(dense, 24, draft=sized("large", 36, 100)).layers == -1
    assert 0 < fitted.draft.layers < 36
    assert f"--draft-gpu-layers {fitted.draft.layers}" in fitted.notices[0]


@pytest.mark.parametrize("values", [{}, {"gpu_layers": "all"}])
def test_devices_share_the_layers_by_their_free_memory(fitted, dense, values):
    first, second = fitted(dense, 19, 10, **values).split
    assert first + second == 65
    assert first / second == pytest.approx(18 / 9, abs=0.15)


@pytest.mark.parametrize(
    "damage", ["", '{"layout": {"layers": -1, "split": [1]}, "draft_bytes": 0}']
)
def test_a_damaged_decision_is_made_again(fitted, dense, specdec_home, damage):
    first = fitted(dense, 19, 10)
    (stored,) = (specdec_home / "decisions").iterdir()
    stored.write_text(damage)
    assert fitted(dense, 19, 10) == first


def test_a_choice_that_cannot_be_remembered_says_so(fitted, dense, specdec_home):
    specdec_home.write_text("A file where the folder should be.")
    fitted(dense, 30)
    assert fitted.notices == []
    fitted(dense, 12)
    assert "other tokens" in fitted.notices[0]


@pytest.mark.parametrize("tensor", ["token_embd.weight", "blk.1.ffn_down.weight"])
def test_a_type_that_is_newer_than_the_gguf_package_has_its_size(tmp_path, tensor):
    path = write_tiny_model(tmp_path / "m.gguf")
    known, data = footprint(read_header(path), 8192), bytearray(path.read_bytes())
    type_at = data.index(tensor.encode()) + len(tensor) + 4 + 2 * 8
    data[type_at] = 200
    path.write_bytes(data)
    assert read_header(path).tensor_bytes[tensor] == 4 * read_header(path).tensors[tensor]
    assert footprint(read_header(path), 8192) == known


def test_profiles_and_flags_name_the_experts(tmp_path):
    profile = tmp_path / "p.yaml"
    profile.write_text("target: a.gguf\nn_cpu_moe: 7\ngpu_layers: all\ndraft_gpu_layers: Auto\n")
    settings = settings_from(profile=str(profile), cpu_moe=True)
    assert (settings.n_cpu_moe, settings.cpu_moe) == (7, True)
    assert (settings.gpu_layers, settings.draft_gpu_layers) == (-1, "auto")


@pytest.fixture
def log(monkeypatch, capfd):
    monkeypatch.setattr(_library._log_shown, "is_set", lambda: True)
    return lambda: capfd.readouterr().err


def test_llama_cpp_moves_the_experts_of_the_first_layers_alone(tmp_path, log):
    file = read_header(write_tiny_model(tmp_path / "m.gguf", "moe"))
    weights = Weights(file, Placement((stand_in_gpu(),), -1, cpu_experts=1), SilentReporter())
    weights.handle(repack=False)
    weights.close()
    moved = set(re.findall(r"tensor (\S+) .* overridden", log()))
    assert moved == {f"blk.0.ffn_{part}_exps.weight" for part in ("up", "down", "gate")}


@pytest.mark.parametrize(
    "real", [False, pytest.param(True, marks=[pytest.mark.accelerator, no_gpu])]
)
def test_each_placement_is_exact_and_has_its_own_stored_results(
    tmp_path, monkeypatch, specdec_home, real
):
    if not real:
        plug_in(monkeypatch, stand_in_gpu())
    model = write_tiny_model(tmp_path / "m.gguf", "moe", quant="Q8_0")
    prompt, cached = [(7 * index) % 251 for index in range(600)], []
    for values in ({"n_cpu_moe": 1}, {"cpu_moe": True}, {"gpu_layers": 1}, {"n_cpu_moe": 1}):
        with loaded(model, threads=1, max_tokens=30, cache=True, isolated=False, **values) as run:
            rounds = list(run.engine.generate(prompt, run.settings.request))
            assert run.models.bit_exact
            plain = run(prompt, draft="none").tokens
            assert [token for each in rounds for token in each.tokens] == plain
        cached.append(rounds[0].cached_tokens)
    assert cached == [0, 0, 0, 512]
    assert len(list((specdec_home / "calibration").glob("*.json"))) == 3


def test_a_model_larger_than_the_gpu_runs(tmp_path, monkeypatch):
    model, reporter = write_tiny_model(tmp_path / "m.gguf"), SilentReporter()
    monkeypatch.setattr(_placement, "_LARGEST_SHARE", 0)  # Margins would dwarf a tiny model.
    plug_in(monkeypatch, stand_in_gpu(free=footprint(read_header(model), 8192).total() - 1))
    with loaded(model, threads=1, max_tokens=9, bit_exact=False, reporter=reporter) as generate:
        assert len(generate("Hello").tokens) == 9
        layers = generate.files.placement.layers
    assert 0 < layers < 3
    assert f"--gpu-layers {layers}" in reporter.notices[0]


def test_where_only_plain_attention_is_exact_its_buffer_is_counted_from_then_on(
    tmp_path, monkeypatch
):
    model = write_tiny_model(tmp_path / "m.gguf", quant="Q8_0")
    flash, plain = (footprint(read_header(model), 8192, flash_attention=on) for on in (True, False))
    monkeypatch.setattr(_placement, "_LARGEST_SHARE", 0)
    monkeypatch.setattr(_kernels, "preference", lambda on_cpu: [(_kernels.PADDED, 16)])
    plug_in(monkeypatch, stand_in_gpu(free=plain.total() - 1))
    assert flash.total() < plain.total() - 1
    for first_run in (True, False):
        reporter = SilentReporter()
        with loaded(model, threads=1, max_tokens=9, reporter=reporter) as generate:
            assert len(generate("Hello").tokens) == 9
            assert 0 < generate.models.target.weights.placement.layers < 3
        assert any(" moves from " in notice for notice in reporter.notices) == first_run
