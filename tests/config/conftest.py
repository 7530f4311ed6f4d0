import pytest

from specdec_cli._reporter import SilentReporter


@pytest.fixture
def reporter():
    return SilentReporter()
