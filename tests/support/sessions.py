"""Generating with real llama.cpp, inside the test's process."""

from contextlib import contextmanager

from specdec_cli._reporter import SilentReporter
from specdec_cli.config._settings import Settings
from specdec_cli.decoding._tally import Tally
from specdec_cli.engine._engine import Engine


@contextmanager
def loaded(target, draft="lookup", *, longest_prompt=400, reporter=None, **values):
    """Yield `generate(prompt, **changes) -> Tally`, with the engine as its `engine`."""
    settings = Settings(target=str(target), draft=str(draft), **{"seed": 1, **values})
    with Engine([settings], reporter or SilentReporter()) as engine:
        engine.load(longest_prompt)

        def generate(prompt, **changes):
            arm = settings.changed(**changes)
            if isinstance(prompt, str):
                prompt = engine.encode([{"role": "user", "content": prompt}], arm)
            return Tally.of(engine.run(prompt, arm))

        generate.engine, generate.settings = engine, settings
        yield generate
