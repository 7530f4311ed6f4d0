"""Runs a task of two tools against a running `specdec serve`, with each client on its defaults.

The task is model-written. Its answer cannot be guessed: the first tool's result is the second
tool's argument. This script does not import specdec, so the clients can have a venv of their own.

  pip install openai anthropic openai-agents 'pydantic-ai-slim[openai]' litellm
  python benchmarks/agent_clients.py http://127.0.0.1:8080 [CLIENT...]
"""

import json
import os
import sys
import time

MODEL, KEY, TURNS = "local", "unused", 6
SYSTEM = "You help the customers of a shop. Use the tools, one at a time, and never guess."
ORDERS = {"Ingrid": "KX-48213", "Tomas": "BR-90576", "Amara": "LM-31748"}
DEPOTS = {"KX-48213": "Tromso", "BR-90576": "Coimbra", "LM-31748": "Mombasa"}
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


def find_order(customer: str) -> str:
    """Get the order number of a customer, by first name."""
    return f"The order number is {ORDERS[customer]}." if customer in ORDERS else "No such customer."


def track_order(number: str) -> str:
    """Get the city in which an order is now, by the number that find_order gave."""
    return f"The order is in {DEPOTS[number]}." if number in DEPOTS else "No such order."


TOOLS = {tool.__name__: tool for tool in (find_order, track_order)}


def question(customer):
    return f"My name is {customer}. In which city is my order now?"


def described(schema_key="parameters"):
    for name, tool in TOOLS.items():
        argument = tool.__code__.co_varnames[0]
        properties = {argument: {"type": "string"}}
        schema = {"type": "object", "properties": properties, "required": [argument]}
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
            answer = CLIENTS[name](url, question("Ingrid"))
        except Exception as error:
            answer, right = error, False
        else:
            right = DEPOTS[ORDERS["Ingrid"]] in answer
        failed |= not right
        seconds = time.monotonic() - began
        print(f"{'PASS' if right else 'FAIL'} {name}, {seconds:.0f} s: {answer!r:.300}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
