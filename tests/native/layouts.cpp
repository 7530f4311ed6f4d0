// Compiles only if the structures that the kernels restate match llama.cpp's own headers.
#include <type_traits>

#include "ggml-cpu/traits.h"
#include "graph/cell_lists.h"
#include "llama-kv-cache.h"

namespace ours = specdec::ggml;

#define SAME_FIELD(OURS, FIELD, THEIRS, THEIR_FIELD)                        \
    static_assert(offsetof(OURS, FIELD) == offsetof(THEIRS, THEIR_FIELD) && \
                  sizeof(OURS::FIELD) == sizeof(THEIRS::THEIR_FIELD))
#define TENSOR_FIELD(FIELD) SAME_FIELD(ours::Tensor, FIELD, ggml_tensor, FIELD)

static_assert(sizeof(ours::Tensor) == sizeof(ggml_tensor));
TENSOR_FIELD(type);
TENSOR_FIELD(buffer);
TENSOR_FIELD(ne);
TENSOR_FIELD(nb);
TENSOR_FIELD(op);
TENSOR_FIELD(op_params);
TENSOR_FIELD(flags);
TENSOR_FIELD(src);
TENSOR_FIELD(view_src);
TENSOR_FIELD(view_offs);
TENSOR_FIELD(data);
TENSOR_FIELD(name);
TENSOR_FIELD(extra);
static_assert(ours::FLAG_INPUT == GGML_TENSOR_FLAG_INPUT);
static_assert(ours::FLAG_COMPUTE == GGML_TENSOR_FLAG_COMPUTE);

SAME_FIELD(ours::TypeTraits, block_columns, ggml_type_traits, blck_size);
SAME_FIELD(ours::TypeTraits, block_bytes, ggml_type_traits, type_size);
SAME_FIELD(ours::TypeTraits, to_float, ggml_type_traits, to_float);
SAME_FIELD(ours::TypeTraits, from_float, ggml_type_traits, from_float_ref);

SAME_FIELD(ours::Thread, index, ggml_compute_params, ith);
SAME_FIELD(ours::Thread, count, ggml_compute_params, nth);
SAME_FIELD(ours::Thread, work_bytes, ggml_compute_params, wsize);
SAME_FIELD(ours::Thread, work, ggml_compute_params, wdata);
SAME_FIELD(ours::Thread, pool, ggml_compute_params, threadpool);

static_assert(sizeof(ours::BufferType) == sizeof(ggml_backend_buffer_type));
SAME_FIELD(ours::BufferType, methods, ggml_backend_buffer_type, iface);
SAME_FIELD(ours::BufferType, device, ggml_backend_buffer_type, device);
SAME_FIELD(ours::BufferType, context, ggml_backend_buffer_type, context);

SAME_FIELD(specdec::llama::Cells, used, llama_kv_cells, used);
SAME_FIELD(specdec::llama::Cells, positions, llama_kv_cells, pos);
static_assert(
    std::is_same_v<decltype(specdec::llama::Cells::used), decltype(llama_kv_cells::used)>);
static_assert(
    std::is_same_v<decltype(specdec::llama::Cells::positions), decltype(llama_kv_cells::pos)>);

// The signatures that `Functions`, `CacheMethods` and the two interfaces stand for.
template <class Signature>
constexpr bool is(Signature*) {
    return true;
}
template <class Signature, class Class>
constexpr bool is(Signature Class::*) {
    return true;
}

using ggml::cpu::extra_buffer_type;
using ggml::cpu::tensor_traits;
static_assert(
    is<std::vector<ggml_backend_buffer_type*>&()>(ggml_backend_cpu_get_extra_buffer_types));
static_assert(is<void(ggml_threadpool*)>(ggml_barrier));
static_assert(is<size_t()>(ggml_tensor_overhead));
static_assert(is<const char*(ggml_op)>(ggml_op_name));
static_assert(is<const char*(ggml_type)>(ggml_type_name));
static_assert(is<size_t(ggml_type)>(ggml_type_size));
static_assert(is<size_t(ggml_type, int64_t)>(ggml_row_size));
static_assert(is<const char*(ggml_backend_buffer*)>(ggml_backend_buffer_name));
static_assert(is<const ggml_type_traits*(ggml_type)>(ggml_get_type_traits));
static_assert(is<bool(int, const ggml_tensor*, size_t&)>(&tensor_traits::work_size));
static_assert(is<bool(ggml_compute_params*, ggml_tensor*)>(&tensor_traits::compute_forward));
static_assert(is<bool(ggml_backend_device*, const ggml_tensor*)>(&extra_buffer_type::supports_op));
static_assert(is<tensor_traits*(const ggml_tensor*)>(&extra_buffer_type::get_tensor_traits));
static_assert(is<const llama_kv_cells&(int32_t) const>(&llama_kv_cache::get_cells));
static_assert(is<std::vector<uint32_t>() const>(&llama_kv_cache::get_layer_ids));
static_assert(is<ggml_tensor*(int32_t) const>(&llama_kv_cache::get_k_storage));

// A pointer to a virtual method holds its place in the class's table, which shows only at run time.
template <class Ours, class Theirs>
bool same_place(Ours ours, Theirs theirs) {
    return !std::memcmp(&ours, &theirs, sizeof ours);
}

int main() {
    const bool same =
        same_place(&ours::NodeHandler::work_size, &tensor_traits::work_size) &&
        same_place(&ours::NodeHandler::compute_forward, &tensor_traits::compute_forward) &&
        same_place(&ours::Extension::supports_op, &extra_buffer_type::supports_op) &&
        same_place(&ours::Extension::get_tensor_traits, &extra_buffer_type::get_tensor_traits);
    return !same;
}
