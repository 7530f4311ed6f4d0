"""Times what specdec itself adds to a model's calls, with a vocabulary of 151,936 tokens.

python benchmarks/time_rounds.py

Steps run a model with one layer of random weights. In rounds its calls cost nothing, except under
`-k auto`, which guesses only where that pays: there they wait as on a GPU, and the wait is taken
off. The exit code is 1 if a median is over its budget.
"""

import ctypes
import os
import pty
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from itertools import product
from pathlib import Path
from unittest import mock

import gguf
import numpy as np

from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._cores import processor_name
from specdec_cli.backend._library import llama
from specdec_cli.backend._token_batch import TokenBatch
from specdec_cli.config._settings import PLAIN, Settings
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.display.answer._stream import open_stream
from specdec_cli.engine._engine import open_engine
from specdec_cli.engine.loading._files import ModelFiles

VOCABULARY, WIDTH = 151_936, 32
TEXT = np.random.default_rng(0).integers(1000, 3000, 1024).tolist()
PROMPT = TEXT[:200]
WAITS = (5e-3, 2e-4)  # Seconds for a call of the target, and of the draft.
FILTERS = {
    "--top-k 40": {"top_k": 40},
    "--top-p 0.95": {"top_p": 0.95},
    "--min-p 0.05": {"min_p": 0.05},
    "all three": {"top_k": 40, "top_p": 0.95, "min_p": 0.05},
    "no filter": {},
}
FILL = TokenBatch.fill
MS_A_PICK, GREEDY_STEPS, MS_A_ROUND = 0.5, 1.5, 1.0


def write_model(path):
    """Its logits have a standard deviation of 3, which is flatter than a real model's."""
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    words = [f"▁{token:x}" for token in range(259, VOCABULARY)]
    writer.add_token_list(["<unk>", "<s>", "</s>", *map("<0x{:02X}>".format, range(256)), *words])
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL] * 3 + [kinds.BYTE] * 256 + [kinds.NORMAL] * len(words))
    embedding, head = random.normal(size=(2, VOCABULARY, WIDTH)).astype(np.float32)
    head[:259] = 0
    for name, values in (("token_embd", embedding), ("output", head * 3 / WIDTH**0.5)):
        kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def unsure_rows(count):
    """Logits that fall off by rank from 20, as a real model's do where it is unsure."""
    random = np.random.default_rng(0)
    ranked = (20 - 1.5 * np.log(np.arange(1, VOCABULARY + 1))).astype(np.float32)
    return np.array([random.permutation(ranked) for _ in range(count)])


def picks():
    rows = unsure_rows(8)
    for name, filters in FILTERS.items():
        sampler, seconds = Sampler(temperature=1, **filters), []
        for position in range(200):
            began = time.perf_counter()
            sampler.pick(rows[position % len(rows)], [0] * position)
            seconds.append(time.perf_counter() - began)
        yield (
            f"A pick at temperature 1, {name}, in ms",
            1000 * statistics.median(seconds),
            MS_A_PICK,
        )


def steps(engine, request):
    """Plain decoding, llama.cpp included. The settings take turns."""
    modes = {"greedy": {}} | {name: {"temperature": 1, **each} for name, each in FILTERS.items()}
    seconds = {name: [] for name in modes}
    for seed, name in product(range(5), modes):
        plain = request.changed(draft=PLAIN, max_tokens=30, seed=seed, **modes[name])
        seconds[name] += [*np.diff([each.elapsed for each in engine.generate(PROMPT, plain)])]
    greedy = statistics.median(seconds.pop("greedy"))
    for name, taken in seconds.items():
        label = f"A sampled step, {name}, in greedy steps of {1000 * greedy:.2f} ms"
        yield label, statistics.median(taken) / greedy, GREEDY_STEPS


class FreeModel:
    """Stands in for llama.cpp's calls. The target says `TEXT`; the draft errs, unsure, at times."""

    def __init__(self, waits):
        self.waits = waits
        self.rows = unsure_rows(65)
        self.address = self.rows.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
        self.raised = {}
        self.wanted = range(0)
        self.target = None
        self.seconds = 0.0

    def fill(self, batch, spans):
        FILL(batch, spans)
        (span,) = spans
        end = span.position + len(span.tokens)
        self.wanted = range(end - span.rows, end)

    def process(self, context, kind, batch):
        began = time.perf_counter()
        self.target = self.target or context
        for place, logit in self.raised.items():
            self.rows[place] = logit
        self.raised = {}
        for row, position in enumerate(self.wanted):
            wrong = context != self.target and position % 5 == 0
            place = row, TEXT[position + 1] + wrong
            self.raised[place], self.rows[place] = self.rows[place], 20.1 if wrong else 26
        while time.perf_counter() - began < self.waits[context != self.target]:
            pass
        self.seconds += time.perf_counter() - began
        return 0

    def logits(self, context):
        return self.address


def rounds(engine, request):
    predicted = TEXT[len(PROMPT) :]
    for name, changes, hint in (
        ("lookup, -k 5", {"draft": "lookup", "draft_tokens": 5}, predicted),
        ("a draft model, -k 5", {"draft_tokens": 5}, ()),
        ("a draft model, -k auto", {}, ()),
    ):
        guesses, seconds = zip(*own_seconds(engine, request.changed(**changes), hint), strict=True)
        label = f"A greedy round, {name} ({statistics.median(guesses):g} guesses), in ms"
        yield label, 1000 * statistics.median(seconds), MS_A_ROUND


def own_seconds(engine, request, predicted):
    """For each round in the live view, its guesses and its time outside the models."""
    model = FreeModel(WAITS if request.draft_tokens == "auto" else (0, 0))
    stats, found = Statistics(), []
    label = engine.files.tokenizer.label
    engine.clear()
    with (
        mock.patch.multiple(llama, llama_process=model.process, llama_get_logits=model.logits),
        mock.patch.object(TokenBatch, "fill", lambda *given: model.fill(*given)),
        terminal(),
        open_stream(quiet=False, explain=False, speculating=True, label=label) as view,
    ):
        began = time.perf_counter()
        for finished in engine.generate(PROMPT, request, predicted=predicted):
            stats.add(finished)
            view.show(finished, stats)
            found.append((len(finished.guesses), time.perf_counter() - began - model.seconds))
            model.seconds, began = 0.0, time.perf_counter()
    assert stats.tokens == TEXT[len(PROMPT) :][: request.max_tokens]
    return found[1:]


@contextmanager
def terminal():
    reading, writing = pty.openpty()
    termios.tcsetwinsize(writing, (40, 100))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(["cat"], stdin=reading, **quiet),
        os.fdopen(writing, "w") as stream,
        mock.patch.dict(os.environ, TERM="xterm"),
        redirect_stdout(stream),
        redirect_stderr(stream),
    ):
        yield
    os.close(reading)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SPECDEC_HOME"] = folder
        model = Path(folder, "one-layer.gguf")
        write_model(model)
        settings = Settings(target=str(model), draft=str(model), threads=1, max_tokens=600)
        files = ModelFiles(settings, [settings], SilentReporter())
        with open_engine(files, 1024, isolated=True) as engine:
            request = settings.request
            results = [*picks(), *steps(engine, request), *rounds(engine, request)]
    print(f"One thread of {processor_name()}\n\n| What | Median | Budget |\n|---|---|---|")
    for what, median, budget in results:
        print(f"| {what} | {median:.2f} | {budget:g} |")
    return any(median > budget for _, median, budget in results)


if __name__ == "__main__":
    sys.exit(main())
