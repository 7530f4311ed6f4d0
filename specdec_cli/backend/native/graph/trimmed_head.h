// Which rows of a draft's output head are worth computing.
//
// A tokenizer numbers its common tokens first, and a rare one is likely only near those that the
// text already holds. The rows depend on that text alone, and not on what was decoded before it.
#pragma once

#include "graph/ggml.h"

namespace specdec {

class TrimmedHead {
  public:
    // Finite, so that there is still a choice when a grammar allows only trimmed tokens.
    static constexpr float TRIMMED_LOGIT = -1e4f;

    // For a text whose cache was restored, so that its tokens were in no graph.
    void recall(const int32_t* tokens, size_t count) { text_.assign(tokens, tokens + count); }

    // By one thread, for the nodes in their order, while a graph is planned.
    void see_lookup(const ggml::Tensor& node);
    void see_rope(const ggml::Tensor& node);
    void see_product(const ggml::Tensor& node);

    bool trims(const ggml::Tensor& node, int64_t row) const {
        return &node == head_ && !kept_[row / MOST_STRIP_ROWS];
    }

  private:
    std::vector<int32_t> text_;      // By position.
    std::vector<int32_t> unplaced_;  // This graph's tokens, until it shows their position.
    int64_t vocabulary_ = 0;
    const ggml::Tensor* head_ = nullptr;
    std::vector<char> kept_;  // For each MOST_STRIP_ROWS rows, on every instruction set.
};

}  // namespace specdec
