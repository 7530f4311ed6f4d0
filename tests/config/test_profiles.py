from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.config._catalogue import models_named
from specdec_cli.config._profile_format import names_draft_file
from specdec_cli.config._profiles import list_profiles, load_profile, profile_path_for, save_profile
from specdec_cli.config._settings import Settings
from specdec_cli.models._resolve import check_sources

VERSION_1 = Path(__file__).parent / "fixtures" / "version1.yaml"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
        return load_profile(str(tmp_path / "mine.yaml"))

    return load


def test_a_version_1_file_keeps_its_meaning():
    profile = load_profile(str(VERSION_1))
    assert (profile.description, profile.download_bytes) == ("Every key", 1_500_000_000)
    assert profile.values == {
        "target": ("owner/big-GGUF:Q4_K_M", "owner/big@v2:Q4_K_M"),
        "draft": ("owner/small-GGUF/small-Q8_0.gguf",),
        "lookup": False,
        "draft_tokens": 4,
        "offline": True,
        "ctx": 4096,
        "threads": 3,
        "device": "cuda",
        "gpu_layers": 20,
        "draft_gpu_layers": -1,
        "rpc": ("127.0.0.1:50052", "127.0.0.1:50053"),
        "bit_exact": False,
        "kernels": "flash",
        "temperature": 0.7,
        "top_k": 40,
        "top_p": 0.9,
        "min_p": 0.05,
        "repeat_penalty": 1.1,
        "seed": 0,
        "accept": "threshold",
        "threshold": 0.5,
        "max_tokens": 200,
        "stop": ("\n\n", "END"),
        "system": "Be brief.",
        "raw": False,
        "template_vars": {"enable_thinking": False, "budget": 64},
    }


def test_shipped_profiles_are_complete_and_the_default_comes_first(reporter):
    profiles = list_profiles(reporter)
    assert (profiles[0].name, len(profiles), reporter.notices) == ("smollm2", 13, [])
    for profile in profiles:
        pair = Settings(**profile.values)
        check_sources(pair.target + (pair.draft if names_draft_file(pair) else ()))
        assert profile.shipped and profile.description and profile.download_bytes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_other_ways_of_saving_give_the_same_profile(load, encoding):
    text = "\r\n" + VERSION_1.read_text().rstrip().replace("\n", "  \r\n\r\n")
    assert load(text, encoding).values == load_profile(str(VERSION_1)).values


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("temperature: 1e-1", {"temperature": 0.1}),
        ("draft: none", {"draft": ("none",)}),
        ("draft: None", {"draft": ("none",)}),
        ("stop: no", {"stop": ("no",)}),
        ("lookup: no", {"lookup": False}),
        ("Top-K: 010", {"top_k": 10}),
        ("seed:", {"seed": None}),
    ],
)
def test_values_mean_what_their_writer_meant(load, line, values):
    assert load(line).values == values


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("temprature: 1", "`temprature` .* nearest is `temperature`"),
        ("model: a/b", "nearest is `target`"),
        ("top_k: 2", "the key `top_k` repeats line 1"),
        ("top-k: 2", "`top_k` repeats line 1"),
        ("top_p: 2", "`top_p` should be less than or equal to 1"),
        ("temperature: nan", "`temperature` should be"),
        ("draft:", "`draft` has no value"),
        ("draft: 8", "`draft` is wrong"),
        ("target: {repo: a}", "`target` should be text, or a list"),
        ("download_size: large", "`download_size` should be a size"),
        ("version: 2\nnew_key: 1", "`version` is 2.*Upgrade"),
        ("version: one", "`version` should be 1"),
    ],
)
def test_faults_name_the_file_line_and_key(load, line, message):
    with pytest.raises(BadInput, match=rf"mine\.yaml, line 2: .*{message}"):
        load(f"top_k: 1\n{line}")


@pytest.mark.parametrize(("text", "message"), [("# nothing", "empty"), ("- a", "list of keys")])
def test_a_file_without_keys_is_refused(load, text, message):
    with pytest.raises(BadInput, match=message):
        load(text)


def test_a_list_may_be_as_long_as_the_file_allows(load):
    stops = tuple(f"s{number}" for number in range(60_000))
    assert load(f"stop: [{', '.join(stops)}]").values == {"stop": stops}


def test_paths_start_at_the_profile_or_the_home_folder(load, tmp_path):
    (tmp_path / "models" / "big").mkdir(parents=True)
    values = load("target: [models/big:q4_0, models/a/b.gguf]\ndraft: ~/small.gguf").values
    assert values == {
        "target": (f"{tmp_path / 'models/big'}:Q4_0", str(tmp_path / "models/a/b.gguf")),
        "draft": (str(Path.home() / "small.gguf"),),
    }


def test_a_saved_profile_reads_back_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = {**load_profile(str(VERSION_1)).values, "draft": "small.gguf"}
    path = save_profile("Fast", values, "tuned: 1.5x")
    profile = load_profile("fast")
    assert (profile.path, profile.description, profile.shipped) == (path, "tuned: 1.5x", False)
    assert profile.values == {**values, "draft": (str(Path.cwd() / "small.gguf"),)}
    assert save_profile("FAST", {}, "") == path


def test_a_users_profile_wins_and_a_broken_one_is_a_notice(reporter):
    save_profile("ci", {"threads": 1}, "mine").with_name("broken.yml").write_text("treads: 1")
    listed = {profile.name: profile for profile in list_profiles(reporter)}
    assert listed["ci"].description == "mine" and "broken" not in listed
    assert len(reporter.notices) == 1 and "broken.yml, line 1" in reporter.notices[0]


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(BadInput, match="Choose from smollm2, ci"):
        load_profile("smol")


@pytest.mark.parametrize("name", ["", "../up", "a/b", ".hidden", "two words", "a.yaml", "a" * 65])
def test_names_that_would_not_load_again_are_refused(name):
    with pytest.raises(BadInput, match="cannot name a profile"):
        profile_path_for(name)


def test_an_unwritable_home_is_explained(specdec_home):
    specdec_home.write_text("a file where the folder should be")
    with pytest.raises(EnvironmentFailure, match="SPECDEC_HOME"):
        save_profile("fast", {}, "")


KEYS = st.sampled_from(["version", "description", "download_size", *Settings.model_fields])
VALUES = st.text(max_size=12) | st.sampled_from(
    ["", "[]", "[a, [b]]", "{a: 1}", "1e999", "-1", "9" * 5000, "~nobody/x", "a/b:c", "inf GB"]
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.dictionaries(KEYS, VALUES, min_size=1, max_size=2))
def test_any_profile_gives_valid_settings_or_our_error(load, entries):
    try:
        profile = load("\n".join(f"{key}: {value}" for key, value in entries.items()))
    except BadInput as error:
        assert "mine.yaml" in str(error)
    else:
        assert Settings(**{"target": "a/b", **profile.values}).target


@pytest.mark.parametrize("written", ["mtp", "MTP", "[mtp]"])
def test_the_keyword_mtp_is_no_file(load, written):
    profile = load(f"target: own/repo\ndraft: {written}")
    assert profile.values["draft"] == ("mtp",)
    assert models_named(str(profile.path)) == [("target", ("own/repo",))]


def test_schemas_and_tools_keep_their_types_when_read_and_saved(load):
    values = load(
        "json_schema: {maxItems: 3, uniqueItems: true, enum: [1.5, '2', no, null]}\n"
        "tools: [{type: function, function: {name: add, strict: false}}]\n"
        "tool_choice: required"
    ).values
    assert values == {
        "json_schema": {"maxItems": 3, "uniqueItems": True, "enum": [1.5, "2", "no", None]},
        "tools": ({"type": "function", "function": {"name": "add", "strict": False}},),
        "tool_choice": "required",
    }
    assert load_profile(str(save_profile("typed", values, ""))).values == values


def test_a_schema_or_a_grammar_may_be_a_file_beside_the_profile(load, tmp_path):
    (tmp_path / "shape.json").write_text('{"type": "array", "maxItems": 2}')
    (tmp_path / "yes.gbnf").write_text('root ::= "yes"')
    for written in (
        "shape.json",
        "{type: array, maxItems: 2}",
        """'{"type":"array","maxItems":2}'""",
    ):
        assert load(f"json_schema: {written}").values == {
            "json_schema": {"type": "array", "maxItems": 2}
        }
    for written in ("yes.gbnf", """'root ::= "yes"'"""):
        assert load(f"grammar: {written}").values == {"grammar": 'root ::= "yes"'}
    assert load("""grammar: 'start: "yes"'""").values == {"grammar": 'start: "yes"'}
    with pytest.raises(BadInput, match=r"line 2: `grammar` is wrong: .*no.gbnf does not exist"):
        load("reasoning: off\ngrammar: no.gbnf")


def test_a_profiles_tools_take_the_shape_that_templates_expect(load):
    values = load("tools: [{name: now}]\ntool_choice: {name: now}\nreasoning: off").values
    tool = {"type": "function", "function": {"name": "now"}}
    assert values == {"tools": (tool,), "tool_choice": tool, "reasoning": "off"}
    with pytest.raises(BadInput, match=r"line 1: `tools` is wrong: the list, item 1"):
        load("tools: [{title: now}]")
