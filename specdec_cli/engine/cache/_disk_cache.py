"""`--cache`: when a KV cache is taken from the disk, and when it is put there."""

from collections.abc import Sequence

from specdec_cli.backend import _library, _state_store
from specdec_cli.backend._cores import processor_name
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._saved import tokens_to_move
from specdec_cli.backend._state_store import StateStore
from specdec_cli.backend.native import _library as native
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.engine.loading._models import Loaded
from specdec_cli.models.gguf._shards import shard_names


class DiskCache:
    """It serves `model` and all that were opened like it."""

    def __init__(self, model: LlamaModel, loaded: Loaded, files: ModelFiles) -> None:
        self._name = loaded.weights.file.name
        self._reporter = files.reporter
        # A shared context saves cells out of order, and only a shared context sorts them.
        key = _key(loaded, files), model.context.slots > 1
        self._store = StateStore(key, int(files.options.cache_size * 1e9))
        self._writes = True
        if not model.cache.portable:
            self._give_up("on these kernels, its sliding window would come back with other bits")

    def fetch(self, model: LlamaModel, prompt: Sequence[int]) -> None:
        if not model.cache.portable:
            return
        held = model.reusable(prompt)
        if saved := self._store.find(prompt, more_than=held and held + tokens_to_move(len(prompt))):
            model.runner.restore(model.cache, saved)

    def store(self, model: LlamaModel) -> None:
        tokens = model.cache.lasting
        # The last token of a prompt is always read, so ask about one more.
        worthwhile = self._store.covers([*tokens, 0]) + tokens_to_move(len(tokens))
        if not self._writes or len(tokens) < worthwhile:
            return
        saved = model.cache.export()
        if not saved.trimmable and saved.tokens != tokens:
            return
        try:
            if not self._store.keep(saved, len(tokens)):
                self._give_up(f"it takes {saved.data.size / 1e9:.2g} GB, above --cache-size")
        except OSError as error:
            self._give_up(f"{_state_store.folder()} cannot be written ({error.strerror})")

    def _give_up(self, cause: str) -> None:
        self._writes = False
        self._reporter.notice(f"--cache does not keep what {self._name} has read: {cause}.")


def _key(loaded: Loaded, files: ModelFiles) -> object:
    weights, calibration = loaded.weights, loaded.calibration
    # Two fine-tunes can share a fingerprint, so the files themselves are named too.
    shards = [weights.file.path.with_name(name) for name in shard_names(weights.file.path.name)]
    stamps = [
        (str(path.resolve()), path.stat().st_size, path.stat().st_ctime_ns) for path in shards
    ]
    return (
        (weights.file.fingerprint, stamps, str(weights.placement)),
        (calibration.kernels, calibration.exact_sizes, files.options.bit_exact),
        (_library.build_fingerprint(), processor_name()),
        calibration.kernels == "native" and native.identity(),
        calibration.batch_invariant or files.threads,
    )
