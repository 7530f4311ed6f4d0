import pytest

from specdec_cli._reporter import SilentReporter
from specdec_cli.models._resolve import resolve
from tests.support.stand_in_hub import hub  # noqa: F401
from tests.support.tiny_models import write_tiny_model


@pytest.fixture
def reporter():
    return SilentReporter()


@pytest.fixture
def fetch(reporter):
    def fetch(*sources, role="target", offline=False):
        return resolve(sources, role, offline=offline, reporter=reporter)

    return fetch


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf", quant="Q8_0")
