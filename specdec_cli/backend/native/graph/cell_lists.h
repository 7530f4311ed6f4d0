// Each sequence's cells in order of position, for a KV cache that several sequences share.
//
// Attention adds values cell after cell, and llama.cpp reuses freed cells. In the cache's own
// order, a sequence's bits would depend on what ran beside it.
#pragma once

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "graph/ggml.h"

namespace specdec {
namespace llama {

// The start of llama_kv_cells.
struct Cells {
    bool has_shift;
    std::set<uint32_t> used;
    std::vector<int32_t> positions;
};

// Methods of llama_kv_cache. Python looks these up, in this order.
struct CacheMethods {
    const Cells& (*cells)(const void* cache, int32_t sequence);
    std::vector<uint32_t> (*layers)(const void* cache);
    const ggml::Tensor* (*keys)(const void* cache, int32_t layer);
};

}  // namespace llama

// Neighbouring tokens of a batch that belong to one sequence.
struct Segment {
    int64_t first_token, tokens;
    std::vector<int32_t> cells;  // All that any of the tokens sees.
    std::vector<uint16_t> mask;  // (token, index in `cells`)
};

class CellLists {
  public:
    // A model with a sliding window keeps those layers in a `second` cache. Others pass null.
    CellLists(const llama::CacheMethods& methods, const void* first, const void* second);

    size_t size() const { return first_.positions.size(); }
    size_t used() const { return first_.used.size(); }

    // By one thread, while a graph is planned. Layers that have the same mask share the result.
    void make(const ggml::Tensor& attention);
    const std::vector<Segment>& of(const ggml::Tensor& attention) const {
        return by_mask_.at(attention.src[3]);
    }
    void forget() { by_mask_.clear(); }

  private:
    const llama::Cells &first_, &second_;
    std::unordered_set<const ggml::Tensor*> keys_of_first_;
    std::unordered_map<const ggml::Tensor*, std::vector<Segment>> by_mask_;
};

}  // namespace specdec
