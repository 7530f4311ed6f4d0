"""NVIDIA's Nemotron Nano 2. Nemotron 3 writes as Qwen3-Coder does."""

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import JSON_CALL

_CALLS = CallForm("<TOOLCALL>", JSON_CALL, "</TOOLCALL>", separator=", ", brackets=("[", "]"))

NEMOTRON = Family("Nemotron Nano 2", (_CALLS.opening,), (_CALLS,))
