"""The settings that change a model's arithmetic, in their fixed order of preference."""

from dataclasses import dataclass

AUTO = "auto"
LARGEST_BATCH = 16
ALL_SIZES = tuple(range(1, LARGEST_BATCH + 1))
LARGEST_NATIVE_BATCH = 32


@dataclass(frozen=True)
class Kernels:
    name: str
    flash_attention: bool | None  # None leaves it to llama.cpp.
    repack: bool = True
    unified_cache: bool = False
    native: bool = False

    @property
    def largest_batch(self) -> int:
        """The largest batch size of a call that gives logits for all its rows."""
        return LARGEST_NATIVE_BATCH if self.native else LARGEST_BATCH


NATIVE = Kernels("native", flash_attention=True, repack=False, native=True)
# A unified cache keeps flash attention on one kernel for single rows and batches alike.
FLASH = Kernels("flash", flash_attention=True, unified_cache=True)
# Plain attention has a kernel of its own for a single row, so calls are padded to two.
PADDED = Kernels("padded", flash_attention=False)
FLASH_UNPACKED = Kernels("flash-unpacked", flash_attention=True, repack=False, unified_cache=True)
PADDED_UNPACKED = Kernels("padded-unpacked", flash_attention=False, repack=False)
STOCK = Kernels("stock", flash_attention=None)

BY_NAME = {
    kernels.name: kernels
    for kernels in (NATIVE, FLASH, PADDED, FLASH_UNPACKED, PADDED_UNPACKED, STOCK)
}


def preference(on_cpu: bool) -> list[tuple[Kernels, int]]:
    """Returns the kernels to try, each with the most rows that a single token may be padded to.

    Outputs depend on this order: changing it changes the text that users get.
    """
    padded_freely = [
        (kernels, LARGEST_BATCH) for kernels in (FLASH, PADDED, FLASH_UNPACKED, PADDED_UNPACKED)
    ]
    if not on_cpu:
        return padded_freely
    return [(FLASH, 1), (PADDED, 2), (FLASH_UNPACKED, 1), (PADDED_UNPACKED, 2), *padded_freely]
