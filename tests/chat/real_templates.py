"""llama.cpp's real chat templates, and the answers that they write for a model."""

import functools

from specdec_cli.chat._answer import AnswerReader
from specdec_cli.chat._layout import Layout
from specdec_cli.chat.families._table import left_open
from tests.support.llama_cpp_source import llama_cpp_source

# These take no conversation.
NOT_FOR_CHAT = (
    *("MiniMaxAI-MiniMax-Music3-tts", "Zyphra-ZONOS3-Mini-tts", "google-translategemma-4b-it"),
    *("hexgrad-Kokoro-82M-tts", "n4ze3m-tiny-voca-tts"),
)
# These write no call, so the calls of a history are put into words.
WITHOUT_CALLS = (
    *("HuggingFaceTB-SmolLM3-3B", "LFM2-8B-A1B", "LFM2.5-Instruct", "google-gemma-2-2b-it"),
    *("deepseek-ai-DeepSeek-R1-Distill-Llama-8B", "ibm-granite-granite-3.3-2B-Instruct"),
    *("llama-cpp-rwkv-world", "microsoft-Phi-3.5-mini-instruct", "Qwen3-ASR"),
)
# The tokens that end a turn. No reader sees them.
_ENDS = (
    *("<eos>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<seed:eos>", "[e~["),
    *("<|END_OF_TURN_TOKEN|>", "<|START_OF_TURN_TOKEN|>", "<|observation|>", "<|ifm|im_end|>"),
    *("<|end_of_msg|>", "<end_of_sentence>", "<SPECIAL_12>", "<sep>", "<|tool_response>"),
    *("<|role_end|>", "<|call|>", "<|eot|>", "</assistant>", "<|content_model_end_sampling|>"),
    *("<|calls|>", "<|assistant_end|>", "<end_of_turn>", "<|return|>", "<turn|>", "<|user|>"),
    *("<|message_sep|>\n\nfunction result", "<|end|>\n", "\n\nUser:", "<|begin_tool_result|>"),
    *("<｜end▁of▁sentence｜>", "<｜hy_eos:opensource｜>"),  # noqa: RUF001
)
QUESTION = {"role": "user", "content": "When does the tide turn?"}


def names():
    return sorted(path.stem for path in (llama_cpp_source() / "models/templates").glob("*.jinja"))


@functools.cache
def source(name):
    return (llama_cpp_source() / f"models/templates/{name}.jinja").read_text(encoding="utf-8")


class Template:
    def __init__(self, name):
        self.name, self.notices = name, []
        tokens = {"bos_token": "<bos>", "eos_token": "<eos>"}
        self.layout = Layout(source(name), {}, {}, tokens, self.notices.append)

    def text(self, messages, tools, think=True):
        return self.layout.text(messages, tools, {}, think=think)

    def answer(self, tools, calls, **fields):
        """The markers that a reader gets, and the text in which the template makes the calls."""
        calls = [
            {
                "id": f"call{n:05}",
                "type": "function",
                "function": {"name": name, "arguments": given},
            }
            for n, (name, given) in enumerate(calls)
        ]
        turn = {"role": "assistant", "content": "", "tool_calls": calls, **fields}
        results = [{"role": "tool", "tool_call_id": c["id"], "content": "Noon."} for c in calls]
        prompt, whole = self.text([QUESTION], tools), self.text([QUESTION, turn, *results], tools)
        prompt, whole = (text.rpartition(QUESTION["content"])[2] for text in (prompt, whole))
        start, thoughts = self._start_of_answer(prompt, whole), self.layout.thought_form
        answer = whole[start : whole.index("Noon.")]
        end = min((at for end in _ENDS if (at := answer.find(end)) > 0), default=None)
        answer = answer[:end].removesuffix("[")  # Apertus has its results in the same turn.
        return left_open(whole[:start], thoughts) or thoughts, answer

    def reader(self, thoughts, tools):
        return AnswerReader(thoughts, tools, self.layout.family)

    def _start_of_answer(self, prompt, whole):
        """Where the history parts from the prompt, which may open or close a thought."""
        shared = max(n for n in range(len(prompt) + 1) if whole.startswith(prompt[:n]))
        if self.name.startswith("CohereForAI-c4ai-command-r-plus"):  # Its prompt ends in advice.
            return whole.index("<|CHATBOT_TOKEN|>") + len("<|CHATBOT_TOKEN|>")
        inside_tag = whole.rfind("<", 0, shared) > whole.rfind(">", 0, shared)
        return whole.rfind("<", 0, shared) if inside_tag else shared
