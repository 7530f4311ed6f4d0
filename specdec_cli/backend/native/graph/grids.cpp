// The grids of the IQ formats are read out of ggml, so that this library holds no copy of them.
#include <iterator>
#include <set>

#include "graph/nodes.h"

namespace specdec {
namespace {

constexpr int BLOCK_COLUMNS = 256;

// Has ggml decode, for each entry, a block that starts with it. `high_at` is the byte of the block
// that holds the first index's high bits.
template <size_t ENTRIES>
void read_grid(uint32_t (&grid)[ENTRIES], Type type, int weights, int high_at) {
    std::vector<float> sizes;
    for (size_t entry = 0; entry < ENTRIES; entry++) {
        alignas(4) uint8_t block[BLOCK_COLUMNS] = {0x00, 0x3C};  // Its factor is 1, in F16.
        block[2] = static_cast<uint8_t>(entry);
        block[high_at] = static_cast<uint8_t>(entry >> 8);
        float values[BLOCK_COLUMNS];
        ggml::call.type_traits(type)->to_float(block, values, BLOCK_COLUMNS);
        sizes.insert(sizes.end(), values, values + weights);
    }
    const std::set<float> distinct(sizes.begin(), sizes.end());
    for (size_t at = 0; at < sizes.size(); at++) {
        const uint32_t rank = std::distance(distinct.begin(), distinct.find(sizes[at]));
        const int weight = at % weights;
        grid[at / weights] |= rank << (weight % 4 * 8 + weight / 4 * 4 + 1);
    }
}

}  // namespace

void read_grids() {
    read_grid(grids.iq2_xxs, Type::IQ2_XXS, 8, 3);
    read_grid(grids.iq2_xs, Type::IQ2_XS, 8, 3);
    read_grid(grids.iq2_s, Type::IQ2_S, 8, 66);
    read_grid(grids.iq3_xxs, Type::IQ3_XXS, 4, 3);
    read_grid(grids.iq3_s, Type::IQ3_S, 4, 66);
}

}  // namespace specdec
