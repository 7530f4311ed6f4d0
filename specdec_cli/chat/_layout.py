"""A conversation as one text, laid out by the model's chat template up to where it answers."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from specdec_cli.chat._fitting import Fit, fit, place_of_message
from specdec_cli.chat._history import as_written, for_template
from specdec_cli.chat._literals import Literals, markers_among
from specdec_cli.chat._messages import Message, unfinished_turn
from specdec_cli.chat._rewrites import Chat
from specdec_cli.chat._template import TemplateFailure, render
from specdec_cli.chat.families._hermes import JSON
from specdec_cli.chat.families._table import (
    family_of,
    left_open,
    thoughts_of,
    variables_for_no_thoughts,
)

# A GGUF may give only the name of one of llama.cpp's own templates. This is the usual one.
_BY_NAME = {
    "chatml": "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
}
_SWITCHES = ("enable_thinking", "thinking")
_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


class Layout:
    """Its text holds the stand-ins of `literals`. `constants` are variables that no user gave."""

    def __init__(
        self,
        template: str,
        control: Mapping[str, int],
        user_defined: Mapping[str, int],
        constants: Mapping[str, object],
        notice: Callable[[str], None],
    ) -> None:
        template = _BY_NAME.get(template.strip().lower(), template)
        self._template, self._constants, self._notice = template, constants, notice
        self.family = family_of(template, {*control, *user_defined})
        self.thought_form = form = thoughts_of(template, {*control, *user_defined})
        # A form without a marker of its own cannot be told from the words around it.
        self._form_in_words = self.family.calls[0] if self.family.calls[0].trigger else JSON
        self.literals = Literals(control, markers_among(user_defined, template))
        # A system message may teach these markers, and the model's own turns hold them.
        own = (
            JSON.opening.strip(),
            JSON.closing.strip(),
            *((form.open, form.close) if form else ()),
        )
        self._own_markers = {marker for marker in own if marker in user_defined}

    def text(
        self,
        messages: Sequence[Message],
        tools: Sequence[dict[str, Any]],
        variables: Mapping[str, object],
        *,
        think: bool,
    ) -> str:
        if "{" not in self._template:
            name = self._template.strip()
            raise TemplateFailure(f"is only the name {name!r:.40}, which specdec does not know.")
        form, turn = self.thought_form, unfinished_turn(messages)
        begun = as_written(turn, form) if turn else ""
        variables = _with_switches_as_booleans(variables)
        if not think:
            variables = {**variables, **variables_for_no_thoughts(self._template)}
        elif begun and form:
            variables = {"enable_thinking": begun.startswith(form.open), **variables}
        history = for_template(messages[:-1] if turn else messages, form)
        chat = Chat(history, list(tools) or None, self._form_in_words)
        rendered = partial(self._render, variables=self.literals.hide(variables))
        fitted = fit(self._hidden(chat), rendered)
        text = rendered(fitted.chat)
        if not text.strip():
            raise TemplateFailure("wrote nothing for these messages.")
        _check_question(chat.messages, fitted, text)
        self._report(fitted, text)
        if begun:
            return self._continued(text, begun)
        if think:
            return text
        text += self._end_of_thought(text)
        switches = ("enable_thinking", "disable_reasoning", *self.family.no_thoughts)
        has_switch = any(name in self._template for name in switches)
        if (
            form
            and not has_switch
            and not any(end and end in text[-80:] for end in (form.close, form.before_content))
        ):
            self._notice("The chat template has no switch for thinking, so the model still may.")
        return text

    def _hidden(self, chat: Chat) -> Chat:
        messages = [
            self.literals.hide(
                message, self._own_markers if message["role"] in ("system", "assistant") else ()
            )
            for message in chat.messages
        ]
        return Chat(messages, self.literals.hide(chat.tools), chat.form)

    def _render(self, chat: Chat, variables: Mapping[str, object]) -> str:
        defaults: dict[str, object] = {
            "add_generation_prompt": True,
            "tools": chat.tools,
            "documents": None,
            **self.family.variables(chat.tools or []),
        }
        given = {"tools": chat.tools} if chat.tools else {}
        return render(
            self._template,
            {**self._constants, **defaults, **variables, **given, "messages": chat.messages},
        )

    def _continued(self, text: str, begun: str) -> str:
        form = self.thought_form
        if form is None:
            return text + str(self.literals.hide(begun, self._own_markers))
        if left_open(text, form) and begun.startswith(form.open):
            text = text[: text.rindex(form.open)] if form.open in text else text
        elif left_open(text, form):
            text += self._end_of_thought(text)
        if form.before_content and text.endswith(form.before_content):
            begun = begun.removeprefix(form.before_content)
        markers = self.literals.found_in(form.open + form.close + form.before_content)
        return text + str(self.literals.hide(begun, {*markers, *self._own_markers}))

    def _end_of_thought(self, text: str) -> str:
        """For a template that has no switch, a thought is over before it begins."""
        if opened := left_open(text, self.thought_form):
            return opened.closing
        return self.family.empty_thought

    def _report(self, fitted: Fit, text: str) -> None:
        for rewrite in fitted.rewrites:
            if rewrite.notice:
                self._notice(rewrite.notice)
        if fitted.lost:
            more = f" and {len(fitted.lost) - 1} more" if fitted.lost[1:] else ""
            self._notice(f"The chat template leaves out {fitted.lost[0]}{more}.")
        named = (each for each in fitted.chat.messages if each["role"] not in ("tool", "ipython"))
        if any(str(message.get("name", "")) not in text for message in named):
            self._notice('The chat template leaves out the "name" of messages.')
        close = self.thought_form.close if self.thought_form else ""
        said = (each["content"] for each in fitted.chat.messages if each["role"] == "assistant")
        if close and any(
            words.split(close)[0].strip() not in text for words in said if close in words
        ):
            self._notice(
                f"The chat template drops an assistant's text before {close} as a thought."
            )
        if fitted.chat.tools and not all(sign in self._template for sign in self.family.signs):
            self._notice("specdec does not know this model's tool calls, so they may be content.")


def _with_switches_as_booleans(variables: Mapping[str, object]) -> dict[str, object]:
    """To a template, the text "off" is true."""
    return {
        name: _TRUTH.get(str(value).strip().lower(), value) if name in _SWITCHES else value
        for name, value in variables.items()
    }


def _check_question(messages: Sequence[Message], fitted: Fit, text: str) -> None:
    """A notice will do for other losses, but the answer to a prompt without this means nothing."""
    asked = [(n, each) for n, each in enumerate(messages, start=1) if each["role"] == "user"]
    for number, message in asked[-1:]:
        if place_of_message(number) in fitted.lost and message["content"].strip() not in text:
            raise TemplateFailure("leaves out the user's last message.")
