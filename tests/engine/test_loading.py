import psutil
import pytest

from tests.support.engines import loaded
from tests.support.tiny_models import write_tiny_model


@pytest.mark.skipif(not hasattr(psutil.Process, "memory_maps"), reason="mappings are not listed")
def test_no_mmap_copies_both_models_and_changes_no_token(tmp_path):
    target = write_tiny_model(tmp_path / "target.gguf")
    draft = write_tiny_model(tmp_path / "draft.gguf", quant="Q8_0", noise=0.1)
    answers = []
    for mmap in (True, False):
        with loaded(target, draft, mmap=mmap, threads=1, max_tokens=40) as generate:
            answers.append(generate("Hello").tokens)
            mapped = {mapping.path for mapping in psutil.Process().memory_maps()}
        assert [str(path.resolve()) in mapped for path in (target, draft)] == [mmap, mmap]
    assert answers[0] == answers[1]
