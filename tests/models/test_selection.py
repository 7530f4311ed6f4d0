import pytest

from specdec_cli._errors import BadInput
from specdec_cli.models._reference import parse_reference
from specdec_cli.models._resolve import on_disk
from specdec_cli.models.hub._selection import select_gguf


def chosen(stems, tag="", role="target"):
    names = [f"{stem}.gguf" for stem in stems.split()]
    return select_gguf(names, parse_reference(f"own/repo{tag}"), role)[0].removesuffix(".gguf")


@pytest.mark.parametrize(
    ("stems", "tag", "expected"),
    [
        ("m-mxfp4", "", "m-mxfp4"),
        ("m-Q4_0 m-Q8_0", "", "m-Q8_0"),
        ("m-Q8_0 m-UD-Q4_K_M", "", "m-UD-Q4_K_M"),
        ("m-Q6_K m-Q5_K_M mmproj-F16", "", "m-Q5_K_M"),
        ("model", "", "model"),
        ("m-MTP-BF16 m-UD-Q8_K_XL", "", "m-UD-Q8_K_XL"),
        ("m.i1-Q4_K_S m.i1-Q4_K_M", ":i1-Q4_K_M", "m.i1-Q4_K_M"),
        ("m.Q4_K_M m.i1-Q4_K_M", ":i1-Q4_K_M", "m.i1-Q4_K_M"),
        ("m-MXFP4_MOE m-Q8_0", ":MXFP4", "m-MXFP4_MOE"),
        ("m-MXFP4_MOE m-MXFP4", ":mxfp4", "m-MXFP4"),
        ("m-APEX-Mini m-APEX-Quality", ":apex-mini", "m-APEX-Mini"),
        ("dspark-m-Q4_K_M m-Q8_0", "", "m-Q8_0"),
        ("imatrix_unsloth m-IQ4_XS", "", "m-IQ4_XS"),
        ("m-it-assistant-Q4_K_M m-it-Q8_0", "", "m-it-Q8_0"),
        ("m-it-assistant-Q8_0 m-it-Q8_0", ":Q8_0", "m-it-Q8_0"),
        ("m-it-assistant-Q8_0", "", "m-it-assistant-Q8_0"),
        ("MTP/m-Q8_0 m-Q8_0", ":Q8_0", "m-Q8_0"),
        ("MTP/a-Q8_0-MTP m-Q6_K", "", "m-Q6_K"),
        ("m-DFlash-Q8_0 m-eagle3-Q8_0 m-mtp-Q8_0 z-Q2_K", "", "z-Q2_K"),
        ("m-Q4_K_M-mtp m-Q8_0", "", "m-Q4_K_M-mtp"),
        ("m-Q8_0-mtp m-Q8_0", "", "m-Q8_0"),
        ("m-MTP-Q4_K_M m-MTP-Q8_0", "", "m-MTP-Q4_K_M"),
        ("m-mtp-Q4_K_M m-mtp-Q8_0", ":Q8_0", "m-mtp-Q8_0"),
    ],
)
def test_the_target_of_a_repository(stems, tag, expected):
    assert chosen(stems, tag) == expected


@pytest.mark.parametrize(
    ("stems", "tag", "expected"),
    [
        ("m-Q4_K_M m-Q2_K", "", "m-Q4_K_M"),
        ("m-Q8_0 mtp-m-Q8_0", "", "m-Q8_0"),
        ("m-Q8_0 mtp-m", ":mtp", "mtp-m"),
        ("m-Q8_0 MTP/m-BF16-MTP MTP/m-Q8_0-MTP", ":mtp", "MTP/m-Q8_0-MTP"),
        ("dflash-m-F16 eagle3-m-F16 eagle3-m-Q8_0", ":eagle3-F16", "eagle3-m-F16"),
        ("m-MTP-BF16 m-UD-Q8_K_XL", ":mtp", "m-MTP-BF16"),
        ("dflash-m-F16 dflash-m-Q8_0", "", "dflash-m-Q8_0"),
    ],
)
def test_the_draft_of_a_repository(stems, tag, expected):
    assert chosen(stems, tag, "draft") == expected


@pytest.mark.parametrize(
    ("stems", "tag", "role", "message"),
    [
        ("dflash-m-F16", "", "target", "only draft heads"),
        ("m-Q8_0 mtp-m", ":mtp", "target", "names a draft head"),
        ("m-MTP-Q8_0", ":mtp", "draft", "use --draft mtp"),
        ("m-BF16", ":F16", "target", "no F16 model"),
    ],
)
def test_what_cannot_be_meant_is_refused(stems, tag, role, message):
    with pytest.raises(BadInput, match=message):
        chosen(stems, tag, role)


def test_a_second_best_default_is_found_again_without_a_request(hub, fetch):
    hub.publish("own/repo", {"m-mxfp4.gguf": b"GGUF"})
    assert fetch("own/repo") == on_disk(["own/repo"], "target")


def test_what_happens_to_be_on_disk_does_not_change_the_default(hub, fetch):
    hub.publish("own/repo", {f"{s}.gguf": s.encode() for s in ("m-Q4_K_M", "m-Q8_0", "mtp-m-Q8_0")})
    fetch("own/repo:mtp", role="draft")
    assert fetch("own/repo", role="draft").name == "m-Q8_0.gguf"
    assert fetch("own/repo").name == "m-Q4_K_M.gguf"
