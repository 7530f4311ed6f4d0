"""The engines that a benchmark's arms run in."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

from specdec_cli.config._settings import Settings
from specdec_cli.decoding._records import Round
from specdec_cli.engine._engine import Engine, open_engine
from specdec_cli.engine.loading._files import ModelFiles


class Testbed:
    """One engine serves every arm, so that a prompt is read once. Other kernels need another."""

    def __init__(self, files: ModelFiles, room: int) -> None:
        with ExitStack() as stack:
            engine = stack.enter_context(open_engine(files, room, isolated=True))
            self.files, self.models, self.engine = files, engine.models, engine
            self._engines = {files.options.bit_exact: engine}
            if self.models.exactness_slows_plain:
                stock = Engine(
                    self.models, room, isolated=True, target=self.models.fastest_target()
                )
                self._engines[False] = stack.enter_context(closing(stock))
            self._room, self._stack = room, stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def serving_engine(self, parallel: int) -> Engine:
        """Return a new engine like that of `serve --parallel N`, on the same weights."""
        return self._stack.enter_context(
            closing(Engine(self.models, self._room, parallel=parallel))
        )

    def run(self, prompt: list[int], settings: Settings) -> Iterator[Round]:
        return self._engines[settings.bit_exact].generate(prompt, settings)

    def bit_exact(self, settings: Settings) -> bool:
        return settings.bit_exact and self.models.bit_exact

    def forget_prompt(self) -> None:
        for engine in self._engines.values():
            engine.clear()
