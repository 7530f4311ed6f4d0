"""A conversation as one text, laid out by the model's chat template up to where it answers."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any

from specdec_cli.chat._fitting import Fit, fit
from specdec_cli.chat._history import as_written, for_template
from specdec_cli.chat._literals import Literals, markers_among
from specdec_cli.chat._messages import Message, unfinished_turn
from specdec_cli.chat._rewrites import Chat
from specdec_cli.chat._template import TemplateFailure, render
from specdec_cli.chat._thoughts import (
    HARMONY,
    form_of,
    left_open,
    variables_for_no_thoughts,
)
from specdec_cli.chat._tool_calls import JSON, call_form_of


class Layout:
    """The text holds the stand-ins of `literals`. `constants` are variables that are not typed."""

    def __init__(
        self,
        template: str,
        control: Mapping[str, int],
        user_defined: Mapping[str, int],
        constants: Mapping[str, object],
        notice: Callable[[str], None],
    ) -> None:
        self._template, self._constants, self._notice = template, constants, notice
        self.thought_form = form = form_of(template, {*control, *user_defined})
        self.call_form = call_form_of(template)
        self.literals = Literals(control, markers_among(user_defined, template))
        # A system message may teach these markers, and the model's own turns hold them.
        own = (JSON.start, JSON.end, *((form.open, form.close) if form else ()))
        self._own_markers = {marker for marker in own if marker in user_defined}

    def text(
        self,
        messages: Sequence[Message],
        tools: Sequence[dict[str, Any]],
        variables: Mapping[str, object],
        *,
        think: bool,
    ) -> str:
        form, turn = self.thought_form, unfinished_turn(messages)
        begun = as_written(turn, form) if turn else ""
        if not think:
            variables = {**variables, **variables_for_no_thoughts(self._template)}
        elif begun and form:
            variables = {"enable_thinking": begun.startswith(form.open), **variables}
        chat = Chat(for_template(messages[:-1] if turn else messages, form), list(tools) or None)
        rendered = partial(self._render, variables=self.literals.hide(variables))
        fitted = fit(self._hidden(chat), rendered)
        text = rendered(fitted.chat)
        if not text.strip():
            raise TemplateFailure("wrote nothing for these messages.")
        self._report(fitted, text)
        if begun:
            return self._continued(text, begun)
        if think:
            return text
        text += self._end_of_thought(text)
        if form and form.close not in text[-80:] and "enable_thinking" not in self._template:
            self._notice("The chat template has no switch for thinking, so the model still may.")
        return text

    def _hidden(self, chat: Chat) -> Chat:
        messages = [
            self.literals.hide(
                message, self._own_markers if message["role"] in ("system", "assistant") else ()
            )
            for message in chat.messages
        ]
        return Chat(messages, self.literals.hide(chat.tools))

    def _render(self, chat: Chat, variables: Mapping[str, object]) -> str:
        defaults: dict[str, object] = {
            "add_generation_prompt": True,
            "tools": chat.tools,
            "documents": None,
        }
        if "functools" in self._template:  # FireFunction's names for the tools and the date.
            defaults |= {"functions": json.dumps(chat.tools or []), "datetime": str(date.today())}
        given = {"tools": chat.tools} if chat.tools else {}
        return render(
            self._template,
            {**self._constants, **defaults, **variables, **given, "messages": chat.messages},
        )

    def _continued(self, text: str, begun: str) -> str:
        form = self.thought_form
        if form is None:
            return text + str(self.literals.hide(begun, self._own_markers))
        if left_open(text) and begun.startswith(form.open):
            text = text[: text.rindex(form.open)] if form.open in text else text
        elif left_open(text):
            text += self._end_of_thought(text)
        if form.before_content and text.endswith(form.before_content):
            begun = begun.removeprefix(form.before_content)
        markers = self.literals.found_in(form.open + form.close + form.before_content)
        return text + str(self.literals.hide(begun, {*markers, *self._own_markers}))

    def _end_of_thought(self, text: str) -> str:
        """For a template that has no switch, a thought is over before it begins."""
        if opened := left_open(text):
            return opened.closing
        return HARMONY.open + HARMONY.close if self.thought_form == HARMONY else ""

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
        if fitted.chat.tools and self.call_form is None:
            self._notice("specdec cannot read this model's tool calls, so they come as content.")
