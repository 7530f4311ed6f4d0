"""Generating with real llama.cpp, inside the test's process."""

from contextlib import contextmanager

from specdec_cli._reporter import SilentReporter
from specdec_cli.config._settings import Settings
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.engine._engine import open_engine, room_for
from specdec_cli.engine.loading._files import ModelFiles


@contextmanager
def loaded(target, draft="lookup", *, longest_prompt=400, reporter=None, isolated=True, **values):
    """Yield `generate(prompt, **changes) -> Statistics`, with `engine`, `models` and `files`."""
    settings = Settings(target=str(target), draft=str(draft), **{"seed": 1, **values})
    files = ModelFiles(settings, [settings], reporter or SilentReporter())
    room = room_for(files, longest_prompt, settings)
    with open_engine(files, room, isolated=isolated) as engine:

        def generate(prompt, **changes):
            request = settings.request.changed(**changes)
            if isinstance(prompt, str):
                prompt = files.encode([{"role": "user", "content": prompt}], request)
            return Statistics.of(engine.generate(prompt, request))

        generate.engine, generate.models, generate.files = engine, engine.models, files
        generate.settings = settings
        yield generate
