"""Times the first token of a short request to `specdec serve`, alone and during a long answer.

Usage: python benchmarks/time_first_token.py [flags of serve]
"""

import statistics
import sys
import time

import openai
from _servers import SPECDEC_SERVE, serving

# The prompts are model-written.
LONG = "Write a long, detailed guide to keeping bees, month by month."
SHORT = ["Name a river in Peru.", "What is 6 times 7?", "Translate 'cat' into Dutch.", "Say hi."]


def chunks(client, prompt, tokens):
    """Yield the time of each chunk of text."""
    with client.chat.completions.create(
        model="any",
        messages=[{"role": "user", "content": prompt}],
        max_tokens=tokens,
        temperature=0,
        stream=True,
        extra_body={"cache_prompt": False},
    ) as stream:
        for chunk in stream:
            if chunk.choices and chunk.choices[0].delta.content:
                yield time.perf_counter()


def wait_for_first(client, prompt):
    began = time.perf_counter()
    return next(chunks(client, prompt, 3)) - began


with serving("specdec", [*SPECDEC_SERVE, *sys.argv[1:]]) as (server, _):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
    alone, during, rounds = [], [], []
    for prompt in SHORT * 2:
        alone.append(wait_for_first(client, prompt))
        long = chunks(client, LONG, 1000)
        times = [next(long) for _ in range(12)]
        rounds.append((times[-1] - times[1]) / 10)
        during.append(wait_for_first(client, prompt))
        long.close()
        time.sleep(1)
    prefill, waited, one_round = map(statistics.median, (alone, during, rounds))
    print(f"Alone {prefill:.2f} s, during a long answer {waited:.2f} s, a round {one_round:.2f} s:")
    print(f"its own prefill and {(waited - prefill) / one_round:.1f} rounds")
