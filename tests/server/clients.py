"""The real `openai` and `anthropic` clients, and plain HTTP for what they would never send."""

import http.client
import json
import socket
import time
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import anthropic
import openai

PATIENCE = 120  # Only a guard against hanging.
CHAT = "/v1/chat/completions"


def said(text):
    return [{"role": "user", "content": text}]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def joined(chunks, field="content"):
    deltas = (choice.delta for chunk in chunks for choice in chunk.choices)
    return "".join(getattr(delta, field, None) or "" for delta in deltas)


def prompt_of(generation):
    return b"".join(map(generation.engine.files.tokenizer.spelling, generation.prompt)).decode()


def check_types(*replies):
    """The clients build their objects without checking them."""
    for reply in replies:
        type(reply).model_validate(reply.to_dict())


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @classmethod
    def of(cls, response):
        return cls(response.status, response.headers, response.read().decode())

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        lines = self.text.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]

    @property
    def error(self):
        assert self.headers["content-type"] == "application/json"
        error = self.json["error"]
        assert error.keys() == {"message", "type", "param", "code"}
        return error


class Client:
    def __init__(self, port, key="unused"):
        self.port, self.url, self._key = port, f"http://127.0.0.1:{port}", key
        self.openai = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=key,
            max_retries=0,
            timeout=PATIENCE,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

    @cached_property
    def anthropic(self):
        return anthropic.Anthropic(
            base_url=self.url,
            api_key=self._key,
            max_retries=0,
            timeout=PATIENCE,
            http_client=anthropic.DefaultHttpxClient(trust_env=False),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.openai.close()
        if "anthropic" in vars(self):
            self.anthropic.close()

    def chat(self, messages, extra=None, **fields):
        messages = said(messages) if isinstance(messages, str) else messages
        extra = {"return_tokens": True, **(extra or {})}
        create = self.openai.chat.completions.create
        return create(model="any", messages=messages, extra_body=extra, **fields)

    def send(self, body=None, path=CHAT, method="POST", **headers):
        """The open connection, whose response has not been read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, data, headers)
        return connection

    def ask(self, body=None, path=CHAT, method="POST", **headers):
        with closing(self.send(body, path, method, **headers)) as connection:
            return Answer.of(connection.getresponse())

    def get(self, path, **headers):
        return self.ask(None, path, "GET", **headers)

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        connection.sendall(data)
        return connection

    def requests(self):
        return self.get("/health").json["requests"]


def answer_on(connection):
    with closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return Answer.of(response)
