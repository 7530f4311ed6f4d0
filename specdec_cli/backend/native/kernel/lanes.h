// Helpers over whatever vectors the including instruction set has defined.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels.h"

namespace specdec {
namespace {

// A panel is a vector's worth of rows or cells. Two share each input that is broadcast.
constexpr int PANELS = 2;
constexpr int STRIP_ROWS = PANELS * LANES;
constexpr int TILE = 4;  // Tokens or queries whose sums are in registers together.
constexpr int CACHE_LINE = 64;
static_assert(STRIP_ROWS <= MOST_STRIP_ROWS && STRIP_ROWS <= MOST_BLOCK_CELLS);

template <class Value>
INLINED Value load(const void* from) {
    Value value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class Value>
INLINED void store(void* to, Value value) {
    std::memcpy(to, &value, sizeof value);
}

INLINED Floats as_floats(Words bits) { return load<Floats>(&bits); }
INLINED Words as_words(Floats values) { return load<Words>(&values); }
INLINED Words broadcast(const void* word) { return Words{} + load<uint32_t>(word); }
INLINED Floats larger(Floats a, Floats b) { return a > b ? a : b; }

template <class Find, int... LANE>
INLINED Words each_lane(Find find, std::integer_sequence<int, LANE...>) {
    return Words{find(LANE)...};
}

// The vector of `find(lane)`. For a table's entries, this beats a processor's own gather.
template <class Find>
INLINED Words each_lane(Find find) {
    return each_lane(find, std::make_integer_sequence<int, LANES>{});
}

// With 16 registers, a strip's unpacked weights do not fit beside a tile's sums. Left to itself,
// GCC copies them from one place on the stack to another, and loads each again for every token.
INLINED void keep_in_memory(const void* values) { __asm__ volatile("" : : "r"(values) : "memory"); }

template <class Vector>
INLINED void keep_in_register(Vector& vector) {
    __asm__("" : "+x"(vector));
}

// An address, not a pointer: it may lie past the end, where a prefetch is harmless.
INLINED void prefetch(uintptr_t address) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// Calls `work.template run<SIZE>(first)` on whole tiles, then on what is left of `count`.
template <int SIZE = TILE, class Work>
INLINED void in_tiles(int count, Work&& work) {
    static_assert(SIZE <= 4);
    int first = 0;
    for (; first + SIZE <= count; first += SIZE) work.template run<SIZE>(first);
    if (SIZE > 1 && count - first == 1) work.template run<1>(first);
    if (SIZE > 2 && count - first == 2) work.template run<2>(first);
    if (SIZE > 3 && count - first == 3) work.template run<3>(first);
}

}  // namespace
}  // namespace specdec
