#include "graph/trimmed_head.h"

#include <algorithm>
#include <string_view>

namespace specdec {
namespace {

constexpr int64_t LEAST_VOCABULARY = 16384;
constexpr int64_t COMMON_PART = 3;    // The first third of the ids.
constexpr int64_t CONTROL_PART = 64;  // The last ids, where many put the end of a turn.
// With more than one rare token in four of late, the text is not in the tokenizer's main language.
constexpr size_t RECENT_TOKENS = 128, RARE_PART = 4;
constexpr int32_t UNKNOWN = -1;  // Restored and not recalled. Nothing is trimmed then.

bool is_named(const ggml::Tensor& tensor, std::string_view name) { return name == tensor.name; }

}  // namespace

void TrimmedHead::see_lookup(const ggml::Tensor& node) {
    const ggml::Tensor& ids = *node.src[1];
    if (!is_named(ids, "inp_tokens")) return;
    unplaced_.assign(ids.at<int32_t>(0), ids.at<int32_t>(0) + ids.ne[0]);
    vocabulary_ = node.src[0]->ne[1];
    head_ = nullptr;
}

void TrimmedHead::see_rope(const ggml::Tensor& node) {
    const ggml::Tensor& positions = *node.src[1];
    if (unplaced_.empty() || !(positions.flags & ggml::FLAG_INPUT)) return;
    const int32_t* const position = positions.at<int32_t>(0);
    const int32_t count = unplaced_.size();
    // A batch of several sequences adds to their texts, which were recalled one after another.
    if (position[count - 1] - position[0] == count - 1) {
        text_.resize(std::max(position[0], 0), UNKNOWN);
    }
    text_.insert(text_.end(), unplaced_.begin(), unplaced_.end());
    unplaced_.clear();
}

void TrimmedHead::see_product(const ggml::Tensor& node) {
    if (&node == head_) head_ = nullptr;  // A new graph reuses the old one's memory.
    const ggml::Tensor& weights = *node.src[0];
    if (weights.ne[1] != vocabulary_ || vocabulary_ < LEAST_VOCABULARY) return;
    if (!is_named(weights, "output.weight") && !is_named(weights, "token_embd.weight")) return;
    if (!unplaced_.empty() || std::count(text_.begin(), text_.end(), UNKNOWN)) return;

    const int64_t strips = (vocabulary_ - 1) / MOST_STRIP_ROWS + 1;
    kept_.assign(strips, false);
    std::fill_n(kept_.begin(), strips / COMMON_PART, true);
    std::fill_n(kept_.rbegin(), strips / CONTROL_PART, true);
    const size_t recent = std::min(text_.size(), RECENT_TOKENS);
    const size_t rare = std::count_if(text_.end() - recent, text_.end(), [&](int32_t token) {
        return token < vocabulary_ && !kept_[token / MOST_STRIP_ROWS];
    });
    if (rare * RARE_PART > recent) return;
    for (const int32_t token : text_) {
        if (token < vocabulary_) kept_[token / MOST_STRIP_ROWS] = true;
    }
    head_ = &node;
}

}  // namespace specdec
