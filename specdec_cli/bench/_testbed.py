"""The sessions that a benchmark's arms run in."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

from specdec_cli.config._settings import Settings
from specdec_cli.decoding._records import Round
from specdec_cli.engine._files import ModelFiles
from specdec_cli.engine._session import Session, open_session


class Testbed:
    """One session serves every arm, so that a prompt is read once. Other kernels need another."""

    def __init__(self, files: ModelFiles, room: int) -> None:
        with ExitStack() as stack:
            session = stack.enter_context(open_session(files, room, isolated=True))
            self.files, self.models, self.session = files, session.models, session
            self._sessions = {files.options.bit_exact: session}
            if self.models.exactness_slows_plain:
                stock = Session(
                    self.models, room, isolated=True, target=self.models.fastest_target()
                )
                self._sessions[False] = stack.enter_context(closing(stock))
            self.close = stack.pop_all().close

    def run(self, prompt: Sequence[int], settings: Settings) -> Iterator[Round]:
        return self._sessions[settings.bit_exact].generate(prompt, settings)

    def bit_exact(self, settings: Settings) -> bool:
        return settings.bit_exact and self.models.bit_exact

    def forget_prompt(self) -> None:
        for session in self._sessions.values():
            session.clear()
