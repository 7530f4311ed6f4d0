"""What `doctor` says: each fact as a sentence, with what to do about it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rich.filesize import decimal

from specdec_cli.display._console import stdout_console
from specdec_cli.display._tables import facts, table

Facts = Iterator[tuple[str, str]]

_BAR_CELLS = 24
_CHARTED_BATCHES = (1, 2, 4, 8, 16, 32)
_USUAL_BATCH = 4
_COSTLY_SHARE = 0.75  # Of what the same tokens would cost one by one.
_INSTRUCTION_SETS = {"avx512": "AVX-512", "avxvnni": "AVX-VNNI", "scalar": "no vector"}


def print_checkup(checkup: Mapping[str, Any]) -> None:
    console = stdout_console()
    console.print(facts([*machine_facts(checkup), *_folders(checkup)]))
    console.print()
    if not (pair := checkup.get("pair")):
        console.print("To check a model on this machine, run: specdec doctor -m MODEL")
        return
    console.print(facts(pair_facts(pair)))
    curve = pair["cost_curve"]
    charted = {size: curve[size] for size in curve if size in (*_CHARTED_BATCHES, max(curve))}
    rows = (
        (
            size,
            "━" * max(round(_BAR_CELLS * seconds / max(charted.values())), 1),
            f"{seconds * 1e3:.1f}",
            f"{seconds / curve[1]:.2f}x",
        )
        for size, seconds in charted.items()
    )
    console.print()
    console.print(table(("Tokens", "Time to check them in one pass", "ms", "Against 1"), rows, 2))


def machine_facts(checkup: Mapping[str, Any]) -> Facts:
    bindings = checkup["build"]["llama_cpp_python"]
    yield "Version", f"specdec {checkup['version']}, on llama-cpp-python {bindings}."
    threads = f"{checkup['threads']} thread" + "s" * (checkup["threads"] != 1)
    yield "Processor", f"{checkup['processor']}. specdec uses {threads}; --threads changes that."
    cpu, *gpus = checkup["devices"]
    yield "Memory", f"{_free(cpu)}."
    for gpu in gpus:
        yield "GPU", f"{gpu['description']} ({gpu['name']}). {_free(gpu)}."
    if not gpus:
        yield (
            "GPU",
            "None is in use. If you have one, add --device cuda (or metal, rocm, vulkan) to this "
            "command to see how to install for it.",
        )
    native = checkup["native_kernels"]
    if name := native["instruction_set"]:
        instructions = _INSTRUCTION_SETS.get(name, name.upper())
        yield "CPU kernels", f"specdec's own are ready, with {instructions} instructions."
        features = checkup["build"]["features"]
        if name.startswith(("avx", "amx")) and not re.search(r"\bAVX2 = 1", features):
            yield (
                "llama.cpp",
                "It was built without AVX2, which this processor has, so it is slower than it "
                "could be. Reinstall llama-cpp-python from source on this machine.",
            )
    else:
        yield "CPU kernels", f"specdec's own are not used, since {native['problem']}."


def pair_facts(pair: Mapping[str, Any]) -> Facts:
    device = "the CPU" if pair["device"] == "cpu" else pair["device"]
    yield "Target", f"{pair['target']['name']} runs on {device}, {_kernels(pair)}"
    for draft in pair["drafts"]:
        if "head" in draft:
            place = "inside the target" if draft["inside_target"] else f"in {draft['name']}"
            yield "Head", f"{draft['head']}, {place}. A call takes {_ms(draft['call_seconds'])}."
        else:
            yield "Draft", f"{draft['name']} can guess for it."
    if not pair["drafts"]:
        yield "Draft", "No draft model is in use. To find one, run: specdec drafts MODEL"
    memory = pair["memory"]
    yield (
        "Needs",
        f"{decimal(memory['weights_bytes'])} for weights, and {decimal(memory['cache_bytes'])} "
        f"for {memory['context']} tokens of context.",
    )
    yield "Exactness", _exactness(pair)
    yield "Requests", pair["batching"]
    yield "Speed", _speed(pair["cost_curve"])


def _kernels(pair: Mapping[str, Any]) -> str:
    if pair["kernels"] != "native":
        return f"with llama.cpp's {pair['kernels']} kernels."
    if left := pair["left_to_llama_cpp"]:
        return (
            f"with specdec's kernels, which leave this to llama.cpp: {', '.join(left)}. "
            "If that names a format, a Q4_K_M or Q8_0 file would gain more from guesses."
        )
    return "with specdec's kernels."


def _exactness(pair: Mapping[str, Any]) -> str:
    if not (sizes := pair["widths"]):
        return (
            "Guesses may change the answer, since a batch may round unlike a single token. "
            "--draft none gives plain decoding's answer."
        )
    unbroken = len(sizes) > 2 and sizes[-1] - sizes[0] == len(sizes) - 1
    listed = f"{sizes[0]} to {sizes[-1]}" if unbroken else ", ".join(map(str, sizes))
    text = f"Guesses never change the answer: passes of {listed} tokens give the same bits."
    if (padding := (pair.get("padding_cost") or 1) - 1) >= 0.01:
        text += f" That makes a plain step {padding:.0%} slower; --no-bit-exact avoids it."
    return text


def _speed(curve: Mapping[int, float]) -> str:
    text = f"Plain decoding writes about {1 / curve[1]:.1f} tokens a second."
    if (size := min((each for each in curve if each >= _USUAL_BATCH), default=max(curve))) > 1:
        cost = curve[size] / curve[1]
        verdict = "gain little here" if cost > _COSTLY_SHARE * size else "pay"
        text += f" Checking {size} tokens costs {cost:.1f} times one, so good guesses {verdict}."
    return text


def _folders(checkup: Mapping[str, Any]) -> Facts:
    for label, key, variable in (
        ("Own files", "home", "SPECDEC_HOME"),
        ("Downloads", "downloads", "HF_HUB_CACHE"),
    ):
        folder = checkup[key]
        size = decimal(folder["size_bytes"])
        yield label, f"{folder['path']} holds {size}. {variable} sets the folder."


def _free(device: Mapping[str, Any]) -> str:
    return f"{decimal(device['free_bytes'])} of {decimal(device['total_bytes'])} are free"


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms"
