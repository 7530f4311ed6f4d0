#include "graph/cell_lists.h"

#include <algorithm>

namespace specdec {
namespace {

// A part of the batch that has one mask. Its columns are cells, or entries of llama.cpp's list.
struct Slice {
    const ggml::Tensor& mask;
    const int64_t index, tokens;
    const int32_t* listed;
    const std::vector<int32_t>& positions;

    const uint16_t* row(int64_t token) const { return mask.at<uint16_t>(token, 0, index); }
    int32_t cell(int32_t column) const { return listed ? listed[column] : column; }

    // The next token is of the same sequence if it sees this token's own cell.
    Segment segment_from(int64_t first) const {
        std::vector<char> seen(mask.ne[0]);
        std::vector<std::pair<int32_t, int32_t>> columns;  // With its position first.
        int64_t last = first;
        for (std::pair<int32_t, int32_t> newest{-1, 0}; last < tokens; last++) {
            const uint16_t* const shown = row(last);
            if (last > first && shown[newest.second] == HIDDEN_HALF) break;
            for (int32_t column = 0; column < mask.ne[0]; column++) {
                if (shown[column] == HIDDEN_HALF || seen[column]) continue;
                seen[column] = true;
                newest = std::max(newest, columns.emplace_back(positions[cell(column)], column));
            }
        }
        if (!std::is_sorted(columns.begin(), columns.end())) {
            std::sort(columns.begin(), columns.end());
        }

        Segment segment = {index * tokens + first, last - first, {}, {}};
        segment.mask.reserve(segment.tokens * columns.size());
        for (const auto& column : columns) segment.cells.push_back(cell(column.second));
        for (int64_t token = first; token < last; token++) {
            const uint16_t* const shown = row(token);
            for (const auto& column : columns) segment.mask.push_back(shown[column.second]);
        }
        return segment;
    }
};

}  // namespace

CellLists::CellLists(const llama::CacheMethods& methods, const void* first, const void* second)
    : first_(methods.cells(first, 0)), second_(methods.cells(second ? second : first, 0)) {
    for (const uint32_t layer : methods.layers(first)) {
        keys_of_first_.insert(methods.keys(first, layer));
    }
}

void CellLists::make(const ggml::Tensor& attention) {
    const ggml::Tensor &query = *attention.src[0], &mask = *attention.src[3];
    const ggml::Tensor* const listed = attention.src[5];
    const llama::Cells& cells = keys_of_first_.count(attention.src[1]->view_src) ? first_ : second_;
    std::vector<Segment>& segments = by_mask_[&mask];
    if (!segments.empty()) return;
    for (int64_t index = 0; index < query.ne[3]; index++) {
        const Slice slice = {mask, index, query.ne[1],
                             listed ? listed->at<int32_t>(index) : nullptr, cells.positions};
        for (int64_t token = 0; token < slice.tokens; token += segments.back().tokens) {
            segments.push_back(slice.segment_from(token));
        }
    }
}

}  // namespace specdec
