import numpy as np
import pytest

from specdec_cli._reporter import SilentReporter
from specdec_cli.config._settings import Settings
from specdec_cli.engine.loading._defaults import recommended_sampling, with_model_defaults
from specdec_cli.engine.loading._files import ModelFiles
from tests.support.tiny_models import write_tiny_model


@pytest.mark.parametrize(
    ("keys", "expected", "notices"),
    [
        ({}, {}, 0),
        ({"temp": float(np.float32(0.6)), "top_k": 20}, {"temperature": 0.6, "top_k": 20}, 0),
        ({"top_p": 0.5, "top_k": -1}, {"temperature": 1, "top_p": 0.5, "top_k": 0}, 0),
        ({"penalty_repeat": 1.25}, {"repeat_penalty": 1.25}, 0),
        ({"temp": float("nan"), "mirostat": 2}, {}, 1),
    ],
)
def test_what_a_file_recommends(keys, expected, notices):
    reporter = SilentReporter()
    metadata = {f"general.sampling.{key}": value for key, value in keys.items()}
    assert (recommended_sampling(metadata, reporter), len(reporter.notices)) == (expected, notices)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (0, 0)),
        ({"sampling": "model"}, (2, 20)),
        ({"sampling": "model", "temperature": 0}, (0, 20)),
    ],
)
def test_the_recommendation_applies_when_asked_for_and_flags_win(tmp_path, given, expected):
    metadata = {"general.sampling.temp": 2, "general.sampling.top_k": 20}
    settings = Settings(
        target=str(write_tiny_model(tmp_path / "m.gguf", metadata=metadata)), **given
    )
    request = with_model_defaults(settings, ModelFiles(settings, [], SilentReporter())).request
    assert (request.temperature, request.top_k) == expected
