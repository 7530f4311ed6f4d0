"""What gets compiled, and what the wheel then says of itself."""

import platform
import sys
import sysconfig

import pytest

from specdec_cli.backend.native import _build, _hatch_hook


def test_each_file_of_an_instruction_set_has_its_row():
    assert {path.stem for path in _build.FOLDER.glob("isa/*.cpp")} == {*_build.INSTRUCTION_SETS}


def test_an_instruction_set_that_the_compiler_does_not_know_is_left_out(monkeypatch, tmp_path):
    rows = {"future": ("__cplusplus", "-mno-such-flag"), "foreign": ("__vax__", "")}
    monkeypatch.setattr(_build, "INSTRUCTION_SETS", rows | {"scalar": ("__cplusplus", "")})
    run, compiled = _build._run, []

    def only_probing(command):
        if "-E" in command:
            return run(command)
        return compiled.extend(word for word in command if word.startswith("isa/"))

    monkeypatch.setattr(_build, "_run", only_probing)
    _build.build(tmp_path / "library.so")
    assert compiled == ["isa/scalar.cpp"]


@pytest.mark.parametrize(
    ("version", "machine", "tag"),
    [("14.5", "arm64", "macosx_14_0_arm64"), ("10.15.7", "x86_64", "macosx_10_15_x86_64")],
)
def test_a_macs_wheel_names_the_one_architecture_that_was_compiled(
    monkeypatch, version, machine, tag
):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(sysconfig, "get_platform", lambda: "macosx-10.9-universal2")
    monkeypatch.setattr(platform, "mac_ver", lambda: (version, ("", "", ""), machine))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert _hatch_hook.platform_tag() == tag
    assert f"-arch {machine}" in " ".join(_build.compiler_command())
