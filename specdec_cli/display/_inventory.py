"""What `profiles` and `doctor` show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.filesize import decimal

from specdec_cli.display._console import stdout_console
from specdec_cli.display._tables import facts, table
from specdec_cli.display.bench._tables import thinned

_BAR_CELLS = 24


def print_profiles(profiles: Sequence[Mapping[str, Any]]) -> None:
    rows = (
        (
            profile["name"] + ("" if profile["shipped"] else " (yours)"),
            profile["description"],
            decimal(profile["size_bytes"]) if profile["size_bytes"] else "?",
            "yes" if profile["on_disk"] else "no",
        )
        for profile in profiles
    )
    stdout_console().print(table(("Profile", "Models", "Size", "On disk"), rows, text_columns=2))


def print_checkup(checkup: Mapping[str, Any]) -> None:
    console = stdout_console()
    pair = checkup.get("pair")
    console.print(
        facts([*machine_facts(checkup), *_folders(checkup), *(pair_facts(pair) if pair else ())])
    )
    if pair:
        curve = thinned(pair["cost_curve"])
        rows = (
            (
                width,
                "━" * round(_BAR_CELLS * seconds / max(curve.values())),
                f"{seconds * 1e3:.1f}",
                f"{seconds / curve[1]:.2f}x",
            )
            for width, seconds in curve.items()
        )
        console.print()
        console.print(table(("Tokens", "Cost of one call", "ms", "Against 1"), rows, 2))


def machine_facts(checkup: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    yield "specdec", checkup["version"]
    yield "llama-cpp-python", checkup["build"]["llama_cpp_python"]
    yield "Build", checkup["build"]["features"]
    native = checkup["native_kernels"]
    yield "Native kernels", native["instruction_set"] or f"not used: {native['problem']}"
    yield "Processor", checkup["processor"]
    yield "Threads", checkup["threads"]
    for device in checkup["devices"]:
        memory = f"{decimal(device['free_bytes'])} of {decimal(device['total_bytes'])} free"
        yield "Device", f"{device['name']}: {device['description']}, {memory}"


def _folders(checkup: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for label, key in (("Home", "home"), ("Downloads", "downloads")):
        yield label, f"{checkup[key]['path']} ({decimal(checkup[key]['size_bytes'])})"


def pair_facts(pair: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    yield "Target", f"{pair['target']['name']} on {pair['device']}"
    for draft in pair["drafts"]:
        if "head" in draft:
            place = "inside the target" if draft["inside_target"] else f"in {draft['name']}"
            yield "Head", f"{draft['head']}, {place}; {draft['call_seconds'] * 1e3:.1f} ms a call"
        else:
            yield "Draft", f"{draft['name']}; the vocabularies match"
    memory = pair["memory"]
    yield (
        "Memory needed",
        f"{decimal(memory['weights_bytes'])} of weights, and {decimal(memory['cache_bytes'])} of "
        f"cache for {memory['context']} tokens",
    )
    yield "Kernels", pair["kernels"]
    if pair["kernels"] == "native":
        yield "Left to llama.cpp", ", ".join(pair["left_to_llama_cpp"]) or "only steps within a row"
    widths = pair["widths"]
    unbroken = len(widths) > 2 and widths[-1] - widths[0] == len(widths) - 1
    listed = f"{widths[0]} to {widths[-1]}" if unbroken else ", ".join(map(str, widths))
    yield "Bit-exact", f"yes, for batches of {listed} tokens" if widths else "no"
    if (padding := (pair.get("padding_cost") or 1) - 1) >= 0.01:
        yield "Padding", f"a plain step takes {padding:.0%} longer"
