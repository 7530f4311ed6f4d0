from contextlib import closing, contextmanager

import pytest

from specdec_cli.backend.native import _library


@pytest.fixture
def native(monkeypatch):
    """Opens the kernels of one instruction set, and checks that they computed every node."""

    @contextmanager
    def opened(instruction_set, copy_bytes=1 << 24):
        monkeypatch.setenv("SPECDEC_ISA", instruction_set)
        with closing(_library.NativeModel(copy_bytes)) as model:
            yield model
            assert not model.left_to_llama_cpp

    return opened
