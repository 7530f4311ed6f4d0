"""Takes the measurements, in an order that favours no arm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import psutil

from specdec_cli._reporter import Reporter
from specdec_cli.chat._messages import Message, with_answer
from specdec_cli.config._settings import Settings
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.evaluation.bench._arms import PLAIN_ARM, Arm
from specdec_cli.evaluation.bench._prompts import Prompt
from specdec_cli.evaluation.bench._testbed import Testbed

_WARM_UP_ROUNDS = 6


@dataclass(frozen=True)
class Trial:
    """Every arm's answer to one turn of one prompt. The numbers count from 1."""

    prompt: int
    turn: int
    run: int
    category: str
    prompt_tokens: int
    all_stats: dict[str, Statistics]  # By arm, in the order in which they ran.
    memory_bytes: int


def longest_prompt(files: ModelFiles, prompts: Sequence[Prompt], settings: Settings) -> int:
    """In tokens, leaving room for the answers that later turns will hold."""

    def length(prompt: Prompt) -> int:
        messages = list(prompt.messages)
        for turn in prompt.later_turns:
            messages += [{"role": "assistant", "content": "..."}, _user(turn)]
        # Read back as text, an answer can take more tokens than it was written in.
        answers = 2 * settings.max_tokens * len(prompt.later_turns)
        return len(files.encode(messages, prompt.request(settings))) + answers

    return max(map(length, prompts))


def measure(
    testbed: Testbed, arms: Sequence[Arm], prompts: Sequence[Prompt], runs: int, reporter: Reporter
) -> Iterator[Trial]:
    """Yield each trial once all arms have finished it. The first arm is plain decoding.

    A prompt's runs follow each other, so that the target reads it only once.
    """
    settings = arms[0].settings
    first = testbed.files.encode(prompts[0].messages, prompts[0].request(settings))
    _warm_up(testbed, arms, first, reporter)
    turns = sum(1 + len(prompt.later_turns) for prompt in prompts)
    orders = _rotations(arms)
    with reporter.task("Measuring", turns * runs * len(arms)) as advance:
        for number, prompt in enumerate(prompts, start=1):
            messages, request = list(prompt.messages), prompt.request(settings)
            for turn, follow_up in enumerate([*prompt.later_turns, None], start=1):
                tokens = testbed.files.encode(messages, request)
                for run in range(1, runs + 1):
                    all_stats = {}
                    for arm in next(orders):
                        all_stats[arm.name] = _answer(testbed, arm, tokens)
                        advance(1)
                    memory = psutil.Process().memory_info().rss
                    yield Trial(number, turn, run, prompt.category, len(tokens), all_stats, memory)
                if follow_up is not None:
                    reader = testbed.files.dialogue.reader(tokens, request, messages)
                    reader.push(all_stats[PLAIN_ARM].text)
                    reader.finish()
                    messages = [*with_answer(messages, reader.message()), _user(follow_up)]


def _answer(testbed: Testbed, arm: Arm, tokens: list[int]) -> Statistics:
    if arm.server:
        return arm.server.complete(tokens, arm.settings)
    return Statistics.of(testbed.run(tokens, arm.settings))


def _warm_up(testbed: Testbed, arms: Sequence[Arm], tokens: list[int], reporter: Reporter) -> None:
    """Page the weights in and start the threads before anything counts."""
    with reporter.task("Warming up", len(arms)) as advance:
        for arm in arms:
            if arm.server:
                arm.server.complete(tokens, arm.settings.changed(max_tokens=_WARM_UP_ROUNDS))
            else:
                list(islice(testbed.run(tokens, arm.settings), _WARM_UP_ROUNDS))
            advance(1)
    testbed.forget_prompt()


def _rotations(arms: Sequence[Arm]) -> Iterator[list[Arm]]:
    for step in count():
        first = step % len(arms)
        yield [*arms[first:], *arms[:first]]


def _user(text: str) -> Message:
    return {"role": "user", "content": text}
