// The little of ggml that this library touches, laid out as in the pinned llama-cpp-python.
// Its wheel does not ship the internal headers, and nothing here links against it.
#pragma once

#include <cstring>
#include <vector>

#include "kernels.h"

namespace specdec::ggml {

struct Tensor {
    Type type;
    void* buffer;
    int64_t ne[4];  // Elements along each axis.
    size_t nb[4];   // Bytes between them.
    int op;
    int32_t op_params[16];
    int32_t flags;
    Tensor* src[10];
    Tensor* view_src;
    size_t view_offs;
    char* data;
    char name[64];
    void* extra;
    char padding[8];

    template <class Value>
    Value* at(int64_t i1, int64_t i2 = 0, int64_t i3 = 0) const {
        return reinterpret_cast<Value*>(data + i1 * nb[1] + i2 * nb[2] + i3 * nb[3]);
    }

    float float_param(int index) const {
        float value;
        std::memcpy(&value, op_params + index, sizeof value);
        return value;
    }
};

constexpr int32_t FLAG_INPUT = 1, FLAG_COMPUTE = 16;

// The start of ggml_type_traits.
struct TypeTraits {
    const char* name;
    int64_t block_columns, interleaved_columns;
    size_t block_bytes;
    bool quantized;
    void (*to_float)(const void* stored, float* values, int64_t count);
    void (*from_float)(const float* values, void* stored, int64_t count);
};

// ggml_compute_params
struct Thread {
    int index, count;
    size_t work_bytes;
    char* work;
    void* pool;
};

// ggml::cpu::tensor_traits
struct NodeHandler {
    virtual ~NodeHandler() = default;
    virtual bool work_size(int threads, const Tensor* node, size_t& bytes) = 0;
    virtual bool compute_forward(Thread* thread, Tensor* node) = 0;
};

// ggml::cpu::extra_buffer_type
struct Extension {
    virtual ~Extension() = default;
    virtual bool supports_op(void* device, const Tensor* node) = 0;
    virtual NodeHandler* get_tensor_traits(const Tensor* node) = 0;
};

struct BufferType {
    void* methods[8];
    void* device;
    Extension* context;
};

// Python looks these up, in this order.
struct Functions {
    std::vector<BufferType*>& (*extra_buffer_types)();
    void (*barrier)(void* pool);
    size_t (*tensor_overhead)();
    const char* (*op_name)(int op);
    const char* (*type_name)(Type type);
    size_t (*type_size)(Type type);
    size_t (*row_size)(Type type, int64_t columns);
    const char* (*buffer_name)(void* buffer);
    const TypeTraits* (*type_traits)(Type type);
};

inline Functions call;

inline void wait_for_all(const Thread& thread) { call.barrier(thread.pool); }

}  // namespace specdec::ggml
