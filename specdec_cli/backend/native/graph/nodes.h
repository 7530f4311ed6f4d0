// The nodes of llama.cpp's graph that the kernels compute.
#pragma once

#include "graph/cell_lists.h"
#include "graph/trimmed_head.h"
#include "graph/weight_store.h"

namespace specdec {

// Once, before any product.
void read_grids();

// MUL_MAT, and MUL_MAT_ID, whose third source picks experts.
bool covers_product(const Kernels& kernels, const ggml::Tensor& node);
size_t plan_product(WeightStore& store, const ggml::Tensor& node, int threads);
void compute_product(WeightStore& store, const TrimmedHead& head, const ggml::Tensor& node,
                     const ggml::Thread& thread, WorkQueue& queue);

// FLASH_ATTN_EXT. Only a KV cache that several sequences share has `lists`.
bool covers_attention(const ggml::Tensor& node, const CellLists* lists);
size_t plan_attention(const ggml::Tensor& node, CellLists* lists, int threads);
void compute_attention(const Kernels& kernels, const ggml::Tensor& node, const CellLists* lists,
                       const ggml::Thread& thread, WorkQueue& queue);

}  // namespace specdec
