"""Runs a task of two tools against a running `specdec serve`, with each client on its defaults.

The task is model-written. Its answer needs the results of both tools, and cannot be guessed.
This script does not import specdec, so the clients can have a venv of their own.

  pip install openai anthropic openai-agents 'pydantic-ai-slim[openai]' litellm
  python benchmarks/agent_clients.py http://127.0.0.1:8080 [CLIENT...]
"""

import json
import os
import sys
import time

MODEL, KEY, TURNS = "local", "unused", 6
# Without the last sentence, SmolLM3 tends to think its way into making the same calls again.
SYSTEM = (
    "You help the staff of a shop. Look facts up with the tools. "
    "Once you have their results, do not call them again: answer in one plain sentence."
)
PRICES = {"lamp": 47, "kettle": 83, "blanket": 29}
STOCK = {"lamp": 316, "kettle": 152, "blanket": 608}
# Nothing but the server is to be contacted.
NO_REPORTING = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "HF_HUB_OFFLINE": "1",
    **{
        f"LITELLM_LOCAL_{table}": "True"
        for table in (
            *("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS"),
            *("BLOG_POSTS", "POLICY_TEMPLATES"),
        )
    },
}


def get_price(item: str) -> str:
    """Get the price of an item."""
    return f"{PRICES[item.lower()]} euros" if item.lower() in PRICES else "No such item."


def get_stock(item: str) -> str:
    """Get how many of an item are in stock."""
    return f"{STOCK[item.lower()]} in stock" if item.lower() in STOCK else "No such item."


TOOLS = {tool.__name__: tool for tool in (get_price, get_stock)}


def question(item):
    return f"What is the price of the item {item!r}, and how many are in stock?"


def is_right(item, answer):
    return str(PRICES[item]) in answer and str(STOCK[item]) in answer


def described(schema_key="parameters"):
    schema = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
    for name, tool in TOOLS.items():
        yield {"name": name, "description": tool.__doc__, schema_key: schema}


def result_of(function):
    return TOOLS[function.name](**json.loads(function.arguments))


def chat_loop(ask, prompt):
    """Return the last answer. `ask(messages=, tools=)` gives one chat completion."""
    tools = [{"type": "function", "function": function} for function in described()]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
    for _ in range(TURNS):
        message = ask(messages=messages, tools=tools).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        messages += [
            {"role": "tool", "tool_call_id": call.id, "content": result_of(call.function)}
            for call in message.tool_calls
        ]
    raise RuntimeError("Too many turns.")


def openai_chat(url, prompt):
    from openai import OpenAI
    from openai.lib.streaming.chat import ChatCompletionStreamState

    client = OpenAI(base_url=f"{url}/v1", api_key=KEY)

    def ask(**fields):
        state = ChatCompletionStreamState()
        for chunk in client.chat.completions.create(model=MODEL, stream=True, **fields):
            state.handle_chunk(chunk)
        return state.get_final_completion()

    return chat_loop(ask, prompt)


def openai_responses(url, prompt):
    from openai import OpenAI

    client = OpenAI(base_url=f"{url}/v1", api_key=KEY)
    tools = [{"type": "function", **function} for function in described()]
    history = [{"role": "user", "content": prompt}]
    for _ in range(TURNS):
        fields = {"model": MODEL, "instructions": SYSTEM, "input": history, "tools": tools}
        with client.responses.stream(**fields) as stream:
            response = stream.get_final_response()
        if not (calls := [item for item in response.output if item.type == "function_call"]):
            return response.output_text
        history += response.output
        history += [
            {"type": "function_call_output", "call_id": call.call_id, "output": result_of(call)}
            for call in calls
        ]
    raise RuntimeError("Too many turns.")


def anthropic(url, prompt):
    from anthropic import Anthropic

    client, tools = Anthropic(base_url=url, api_key=KEY), list(described("input_schema"))
    messages = [{"role": "user", "content": prompt}]
    for _ in range(TURNS):
        fields = {"model": MODEL, "system": SYSTEM, "messages": messages, "tools": tools}
        content = client.messages.create(max_tokens=2048, **fields).content
        if not (calls := [block for block in content if block.type == "tool_use"]):
            return "".join(block.text for block in content if block.type == "text")
        results = [
            {"type": "tool_result", "tool_use_id": c.id, "content": TOOLS[c.name](**c.input)}
            for c in calls
        ]
        messages += [
            {"role": "assistant", "content": content},
            {"role": "user", "content": results},
        ]
    raise RuntimeError("Too many turns.")


def openai_agents(url, prompt):
    from agents import Agent, Runner, function_tool

    agent = Agent("Shop", instructions=SYSTEM, tools=[*map(function_tool, TOOLS.values())])
    return Runner.run_sync(agent, prompt).final_output


def pydantic_ai(url, prompt):
    from pydantic_ai import Agent

    agent = Agent(f"openai:{MODEL}", instructions=SYSTEM, tools=[*TOOLS.values()])
    return agent.run_sync(prompt).output


def litellm(url, prompt):
    from litellm import completion

    server = {"model": f"openai/{MODEL}", "api_base": f"{url}/v1", "api_key": KEY}
    return chat_loop(lambda **fields: completion(**server, **fields), prompt)


CLIENTS = {
    client.__name__.replace("_", "-"): client
    for client in (openai_chat, openai_responses, anthropic, openai_agents, pydantic_ai, litellm)
}


def main():
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(CLIENTS):
        sys.exit(f"{__doc__}\nClients: {', '.join(CLIENTS)}")
    url, failed = sys.argv[1].removesuffix("/v1"), False
    os.environ.update(NO_REPORTING, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY=KEY)
    for name in sys.argv[2:] or CLIENTS:
        began = time.monotonic()
        try:
            answer = CLIENTS[name](url, question("lamp"))
        except Exception as error:
            answer, right = error, False
        else:
            right = is_right("lamp", answer)
        failed |= not right
        seconds = time.monotonic() - began
        print(f"{'PASS' if right else 'FAIL'} {name}, {seconds:.0f} s: {answer!r:.300}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
