"""Whatever runs beside a request, its logits are those of a fresh run alone, bit for bit."""

import random
from contextlib import closing, contextmanager
from threading import Event

import numpy as np
import pytest

from specdec_cli._errors import BadInput, Cancelled, EnvironmentFailure
from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.config._settings import Settings
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.engine._engine import Engine, open_engine
from specdec_cli.engine._submission import Submission
from specdec_cli.engine.cache._contexts import Contexts
from specdec_cli.engine.loading._files import ModelFiles
from tests.support.tiny_models import write_tiny_model


@contextmanager
def engines(folder, architecture="llama", draft_architecture=None, **values):
    """Yield a batched engine, and a function that gives a request's logits when it runs alone."""
    target = write_tiny_model(folder / "target.gguf", architecture, quant="Q8_0")
    draft = write_tiny_model(folder / "draft.gguf", draft_architecture or architecture, noise=0.05)
    settings = Settings(target=str(target), draft=str(draft), seed=1, threads=1, **values)
    files = ModelFiles(settings, [settings], SilentReporter())
    with (
        open_engine(files, batched=True) as engine,
        closing(Engine(engine.models, isolated=True)) as fresh,
    ):

        def ask(prompt, **changes):
            return Submission(list(prompt), settings.request.changed(**changes), logits=[])

        def alone(submission):
            plain = Submission(submission.prompt, submission.request.changed(draft="none"))
            plain.logits = []
            list(fresh.run(plain))
            return plain.logits

        yield engine, ask, alone


def text(seed, length):
    return random.Random(seed).choices(range(32, 127), k=length)


def drain(engine, submissions):
    """Run them to their ends. Return each one's rounds or error, and who was in each pass."""
    outcomes, passes = {each: [] for each in submissions}, []
    for each in submissions:
        engine.submit(each)
    while not all(map(has_ended, outcomes.values())):
        passes.append(stepped := engine.step())
        for each, outcome in stepped:
            outcomes[each].append(outcome)
    return list(outcomes.values()), [[each for each, _ in stepped] for stepped in passes]


def has_ended(outcomes):
    return bool(outcomes) and (isinstance(outcomes[-1], Exception) or outcomes[-1].finish_reason)


@pytest.fixture
def calls(monkeypatch):
    """The context and the spans of every forward pass."""
    seen, forward = [], Context.forward
    monkeypatch.setattr(
        Context, "forward", lambda self, spans: seen.append((self, spans)) or forward(self, spans)
    )
    return seen


@pytest.mark.parametrize("architecture", ["llama", "sliding-window", "moe"])
@pytest.mark.parametrize("most_cells", [10**6, 900])
def test_random_traffic_leaves_no_trace(tmp_path, monkeypatch, architecture, most_cells):
    monkeypatch.setattr(Contexts, "most_cells", lambda self: most_cells)
    monkeypatch.setattr("specdec_cli.engine.cache._contexts.USUAL_ANSWER", 1)
    monkeypatch.setattr("specdec_cli.engine._scheduler._HEADROOM", 0)
    dice = random.Random(f"{architecture} {most_cells}")
    with engines(tmp_path, architecture, parallel=4) as (engine, ask, alone):
        starts, outcomes, crowds = [text(seed, 150) for seed in range(3)], {}, set()
        while len(outcomes) < 24 or not all(map(has_ended, outcomes.values())):
            unfinished = [each for each in outcomes if not has_ended(outcomes[each])]
            if len(outcomes) < 24 and (not unfinished or dice.random() < 0.15):
                start = dice.choice(starts)[: dice.choice([0, 40, None])]
                new = ask(
                    start + text(dice.random(), dice.randint(1, 90)),
                    max_tokens=dice.randint(1, 70),
                    temperature=dice.choice([0, 1]),
                    draft_tokens=dice.choice(["auto", 0, 2, 5, 40]),
                )
                outcomes[new] = []
                engine.submit(new)
            if unfinished and dice.random() < 0.02:
                dice.choice(unfinished).cancel.set()
            crowds.add(len(stepped := engine.step()))
            for each, outcome in stepped:
                outcomes[each].append(outcome)
                if not isinstance(outcome, Exception) and outcome.finish_reason:
                    starts.append((each.prompt + Statistics.of(outcomes[each]).tokens)[:350])

        assert engine.target.context.size > CHUNK, "the cache never grew"
        assert max(crowds) >= 3
        for each, own in outcomes.items():
            failed = isinstance(own[-1], Exception)
            assert not failed or isinstance(own[-1], Cancelled)
            expected = alone(each)[: len(each.logits) if failed else None]
            assert np.array(each.logits).tobytes() == np.array(expected).tobytes()


def test_a_request_that_outgrows_memory_waits_and_loses_nothing(tmp_path, monkeypatch, calls):
    monkeypatch.setattr(Contexts, "most_cells", lambda self: 0)
    monkeypatch.setattr("specdec_cli.engine.cache._contexts.USUAL_ANSWER", 1)
    with engines(tmp_path) as (engine, ask, alone):
        asked = [ask(text(seed, 20), max_tokens=300, draft_tokens=3) for seed in range(3)]
        _, passes = drain(engine, asked)
        starts = [s for context, spans in calls for s in spans if context is engine.target.context]
        assert sum(span.position == 0 for span in starts) > len(asked) + 1, "none was preempted"
        assert max(map(len, passes)) == 3
        assert engine.target.context.size < 600
        for each in asked:
            assert np.array_equal(each.logits, alone(each))


@pytest.mark.parametrize(("most_cells", "prefills"), [(715, 3), (0, 4)])
def test_no_prefill_starts_without_room(tmp_path, monkeypatch, calls, most_cells, prefills):
    """Equal answers look as if they shared their cells, but each has computed its own."""
    monkeypatch.setattr(Contexts, "most_cells", lambda self: most_cells)
    monkeypatch.setattr("specdec_cli.engine.cache._contexts.USUAL_ANSWER", 1)
    monkeypatch.setattr("specdec_cli.engine._scheduler._HEADROOM", 40)
    with engines(tmp_path, draft_tokens=0, max_tokens=170) as (engine, ask, _):
        calls.clear()
        drain(engine, [ask(text(seed, 30)) for seed in (0, 0, 1)])
        starts = [span for _, spans in calls for span in spans if span.position == 0]
        assert len(starts) == prefills
        assert engine.target.context.size == (most_cells or engine.target.context.size)


@pytest.mark.parametrize("error", [EnvironmentFailure("no memory"), MemoryError()])
def test_when_the_cache_cannot_grow_requests_take_turns(tmp_path, monkeypatch, error):
    def resize(context, size):
        raise error

    monkeypatch.setattr("specdec_cli.engine.cache._contexts.USUAL_ANSWER", 1)
    with engines(tmp_path, draft_tokens=0, max_tokens=30) as (engine, ask, alone):
        asked = [ask(text(seed, 200)) for seed in range(3)]
        monkeypatch.setattr(Context, "resize", resize)
        drain(engine, asked)
        assert all(np.array_equal(each.logits, alone(each)) for each in asked)


def test_answers_that_reach_the_context_limit_together_move_the_cache_once(tmp_path, monkeypatch):
    sizes, resize = [], Context.resize
    monkeypatch.setattr(
        Context, "resize", lambda self, size: sizes.append(size) or resize(self, size)
    )
    with engines(tmp_path, ctx=300, parallel=2, draft_tokens=0) as (engine, ask, _):
        outcomes, _ = drain(engine, [ask(text(seed, 260), draft="none") for seed in range(2)])
        assert [len(Statistics.of(own).tokens) for own in outcomes] == [40, 40]
        assert len(sizes) == 1


@pytest.mark.parametrize("draft", ["llama", "recurrent"])
def test_drafts_share_their_calls_where_they_can(tmp_path, calls, draft):
    with engines(tmp_path, draft_architecture=draft, max_tokens=20, draft_tokens=2) as opened:
        engine, ask, alone = opened
        asked = [ask(text(seed, 10)) for seed in range(4)]
        outcomes, _ = drain(engine, asked)
        drafted = [len(spans) for context, spans in calls if context.file.name == "draft"]
        assert max(drafted) == (4 if draft == "llama" else 1)
        assert all(Statistics.of(own).total.drafted for own in outcomes)
        assert all(np.array_equal(each.logits, alone(each)) for each in asked)


def test_requests_that_share_a_start_prefill_it_once(tmp_path):
    with engines(tmp_path, max_tokens=4) as (engine, ask, alone):
        asked = [ask(text(0, 300) + [seed] * 10) for seed in range(6)]
        outcomes, _ = drain(engine, asked)
        assert sorted(own[0].cached_tokens for own in outcomes) == [0] + [300] * 5
        assert all(np.array_equal(each.logits, alone(each)) for each in asked)
        again = ask(asked[0].prompt)
        again.reuse = False
        assert next(engine.run(again)).cached_tokens == 0


def test_a_long_prompt_holds_up_neither_an_answer_nor_a_short_prompt(tmp_path):
    with engines(tmp_path, max_tokens=30, draft_tokens=0) as (engine, ask, _):
        answer, long, short = ask(text(0, 5)), ask(text(1, 1000)), ask(text(2, 5), max_tokens=3)
        engine.submit(answer)
        engine.step()
        engine.submit(long)
        engine.step()
        engine.submit(short)
        passes = [[each for each, _ in engine.step()] for _ in range(4)]
        assert passes == [[answer, short]] * 3 + [[answer]]


def test_a_stream_of_short_prompts_does_not_starve_a_long_one(tmp_path):
    with engines(tmp_path, max_tokens=1, draft_tokens=0) as (engine, ask, _):
        engine.submit(long := ask(text(0, 300)))
        for seed in range(1, 7):
            engine.submit(ask(text(seed, 256)))
            engine.step()
        assert long.logits


def test_a_failure_takes_no_other_request_with_it(tmp_path, monkeypatch):
    with engines(tmp_path, max_tokens=12) as (engine, ask, alone):
        good, too_long, broken = ask(text(0, 9)), ask(text(1, 3000)), ask(text(2, 9))
        cancelled = Submission(text(3, 9), good.request, cancel=Event())
        cancelled.cancel.set()
        forward = Context.forward

        def overflowing(context, spans):
            results = forward(context, spans)
            for span, logits in zip(spans, results, strict=True):
                if context is engine.target.context and span.position > 12:
                    logits += np.nan if broken.slot and span.slot == broken.slot.cache.slot else 0
            return results

        monkeypatch.setattr(Context, "forward", overflowing)
        outcomes, _ = drain(engine, [good, too_long, broken, cancelled])
        assert [type(own[-1]) for own in outcomes[1:]] == [BadInput, BadInput, Cancelled]
        assert np.array_equal(good.logits, alone(good))


def test_another_rule_runs_alone_and_keeps_its_tokens(tmp_path):
    with engines(tmp_path, max_tokens=20, temperature=1, draft_tokens=3) as (engine, ask, _):
        asked = [ask(text(0, 9)), ask(text(0, 12), accept="rejection"), ask(text(2, 9))]
        outcomes, passes = drain(engine, asked)
        assert max(map(len, passes)) == 1
        with closing(Engine(engine.models)) as fresh:
            expected = Statistics.of(fresh.generate(asked[1].prompt, asked[1].request))
        assert Statistics.of(outcomes[1]).tokens == expected.tokens


@pytest.mark.parametrize(
    ("architecture", "values", "reason"),
    [("llama", {"kernels": "flash"}, "llama.cpp's kernels"), ("hybrid", {}, "recurrent")],
)
def test_where_a_batch_cannot_be_exact_requests_wait(tmp_path, architecture, values, reason):
    with engines(tmp_path, architecture, max_tokens=8, parallel=4, **values) as opened:
        engine, ask, alone = opened
        asked = [ask(text(seed, 9)) for seed in range(3)]
        _, passes = drain(engine, asked)
        assert (engine.parallel, max(map(len, passes))) == (1, 1)
        assert reason in engine.batching
        assert any("--parallel 4 has no effect" in each for each in engine.files.reporter.notices)
        assert all(np.array_equal(each.logits, alone(each)) for each in asked)


@pytest.mark.parametrize("architecture", ["llama", "sliding-window", "hybrid"])
@pytest.mark.parametrize("parallel", [1, 2])
def test_conversations_stay_cached_while_others_take_their_slots(tmp_path, architecture, parallel):
    with engines(tmp_path, architecture, max_tokens=4, parallel=parallel) as (engine, ask, alone):
        for seed in range(4):
            list(engine.run(ask(text(seed, 300))))
        for seed in range(4):
            turn = ask(text(seed, 300)[:-3] + text(9, 20))  # A template rewrites the last tokens.
            rounds = list(engine.run(turn))
            assert rounds[0].cached_tokens >= 280
            assert np.array_equal(turn.logits, alone(turn))


def test_conversations_that_share_a_long_start_do_not_overwrite_each_other(tmp_path):
    with engines(tmp_path, max_tokens=1) as (engine, ask, _):
        prompts = [text(0, 400) + [seed] * 100 for seed in (1, 2)] * 2
        cached = [next(engine.run(ask(prompt))).cached_tokens for prompt in prompts]
        assert cached == [0, 400, 499, 499]


def test_a_copy_is_not_restored_for_less_than_a_chunk_on_llama_cpps_kernels(tmp_path, monkeypatch):
    with engines(tmp_path, max_tokens=1, draft_tokens=0, kernels="flash") as (engine, ask, _):
        for prompt in (text(0, CHUNK + 1), text(1, 5)):
            list(engine.run(ask(prompt)))
        with monkeypatch.context() as patch:
            patch.setattr(Context, "restore", lambda *_, **__: pytest.fail("it was restored"))
            assert next(engine.run(ask(text(0, 200)))).cached_tokens == 0
        assert next(engine.run(ask(text(0, CHUNK + 9)))).cached_tokens == CHUNK


def test_the_least_recently_used_conversation_goes_first(tmp_path, monkeypatch):
    monkeypatch.setattr("specdec_cli.engine.cache._prefix_cache._MOST_CONVERSATIONS", 2)
    with engines(tmp_path, max_tokens=1, parallel=1) as (engine, ask, _):
        cached = [
            next(engine.run(ask(text(seed, 200)))).cached_tokens for seed in (0, 1, 2, 0, 3, 0, 1)
        ]
        assert cached == [0, 0, 0, 199, 0, 199, 0]


def test_what_a_batch_stored_on_disk_gives_no_other_engine_other_bits(tmp_path):
    with engines(tmp_path, max_tokens=60, cache=True, draft_tokens=3) as (engine, ask, alone):
        list(engine.run(ask(text(0, 100))))
        rounds = engine.run(asked := ask(text(1, 200)))
        first = next(rounds)
        engine.target.reset()  # The answer now fills cells that lie before its prompt's.
        conversation = asked.prompt + Statistics.of([first, *rounds]).tokens
        for parallel in (2, 1):
            with closing(Engine(engine.models, parallel=parallel)) as later:
                turn = ask(conversation, max_tokens=20)
                first, *_ = later.run(turn)
            assert np.array_equal(turn.logits, alone(turn))
            assert parallel == 1 or first.cached_tokens == len(conversation) - 1


def test_a_disk_cache_that_is_too_small_says_so_once(tmp_path):
    values = {"max_tokens": 1, "cache": True, "cache_size": 1e-9}
    with engines(tmp_path, **values) as (engine, ask, _):
        drain(engine, [ask(text(seed, 50), draft="none") for seed in range(3)])
        assert sum("--cache-size" in each for each in engine.files.reporter.notices) == 1
