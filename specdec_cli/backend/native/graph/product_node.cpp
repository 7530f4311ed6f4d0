#include "graph/nodes.h"

namespace specdec {
namespace {

constexpr size_t ITEM_BYTES = 64 << 10;  // Of weights.
// Up to this much input, each thread rounds all of it sooner than it would wait for the others.
constexpr size_t PRIVATE_INPUT_BYTES = 12 << 10;

// Tokens that go through one matrix in one pass. A slot is a token's use of a matrix.
struct Batch {
    int64_t matrix, first_slot;
    int tokens;
};

// Sorts the slots by matrix, and cuts them into batches. Each thread does so for itself.
class Schedule {
  public:
    static int64_t slots_of(const ggml::Tensor& node) {
        return node.ne[1] * node.ne[2] * node.ne[3];
    }

    static size_t bytes_for(const ggml::Tensor& node, const Matrices& matrices) {
        const size_t each = sizeof(float*) + sizeof(float*) + sizeof(Batch);
        return whole_lines(slots_of(node) * each + (matrices.count + 1) * sizeof(int64_t));
    }

    Schedule(const ggml::Tensor& node, const Matrices& matrices, char* memory)
        : inputs(reinterpret_cast<const float**>(memory)),
          outputs(reinterpret_cast<float**>(memory) + slots_of(node)),
          batches(reinterpret_cast<Batch*>(outputs + slots_of(node))) {
        int64_t* places = reinterpret_cast<int64_t*>(batches + slots_of(node));
        std::fill_n(places, matrices.count + 1, 0);
        each_slot(node, [&](int64_t matrix, const float*, float*) { places[matrix + 1]++; });
        // Slots without an expert come first, and belong to no batch.
        int64_t slot = unused = places[0];
        places[0] = 0;
        for (int64_t matrix = 0; matrix < matrices.count; matrix++) {
            const int64_t last = slot + places[matrix + 1];
            places[matrix + 1] = slot;
            while (slot < last) {
                const int tokens = static_cast<int>(std::min<int64_t>(MOST_TOKENS, last - slot));
                batches[batch_count++] = {matrix, slot, tokens};
                slot += tokens;
            }
        }
        each_slot(node, [&](int64_t matrix, const float* input, float* output) {
            const int64_t place = places[matrix + 1]++;
            inputs[place] = input, outputs[place] = output;
        });
    }

    const float** const inputs;
    float** const outputs;
    Batch* const batches;
    int64_t batch_count = 0, unused;

  private:
    template <class Visit>
    static void each_slot(const ggml::Tensor& node, Visit visit) {
        const ggml::Tensor &weights = *node.src[0], &input = *node.src[1], *experts = node.src[2];
        for (int64_t i3 = 0; i3 < node.ne[3]; i3++) {
            for (int64_t i2 = 0; i2 < node.ne[2]; i2++) {
                const int64_t shared = experts
                                           ? 0
                                           : i2 * weights.ne[2] / node.ne[2] +
                                                 i3 * weights.ne[3] / node.ne[3] * weights.ne[2];
                for (int64_t i1 = 0; i1 < node.ne[1]; i1++) {
                    const int64_t matrix = experts ? experts->at<int32_t>(i2)[i1] : shared;
                    visit(matrix >= 0 && matrix < weights.ne[2] * weights.ne[3] ? matrix : -1,
                          input.at<float>(experts ? i1 % input.ne[1] : i1, i2, i3),
                          node.at<float>(i1, i2, i3));
                }
            }
        }
    }
};

struct Workspace {
    Workspace(const ggml::Tensor& node, const Matrices& matrices)
        : slot_bytes(matrices.product.input_bytes(matrices.columns)),
          input_bytes(whole_lines(Schedule::slots_of(node) * slot_bytes)),
          private_inputs(input_bytes <= PRIVATE_INPUT_BYTES),
          thread_bytes(Schedule::bytes_for(node, matrices) + (private_inputs ? input_bytes : 0)) {}

    const size_t slot_bytes, input_bytes;
    const bool private_inputs;
    const size_t thread_bytes;
};

}  // namespace

bool covers_product(const Kernels& kernels, const ggml::Tensor& node) {
    const ggml::Tensor &weights = *node.src[0], &input = *node.src[1];
    const bool hinted = !node.src[2] && node.op_params[1];  // Such as a Hadamard transform.
    return kernels.product(weights.type) && weights.ne[0] && !weights.extra && !hinted &&
           weights.nb[0] == ggml::call.type_size(weights.type) && input.type == Type::F32 &&
           input.nb[0] == sizeof(float) && node.type == Type::F32 && node.nb[0] == sizeof(float);
}

size_t plan_product(WeightStore& store, const ggml::Tensor& node, int threads) {
    const Matrices matrices = store.reserve(*node.src[0]);
    const Workspace space(node, matrices);
    return 64 + threads * space.thread_bytes + space.input_bytes;
}

void compute_product(WeightStore& store, const TrimmedHead& head, const ggml::Tensor& node,
                     const ggml::Thread& thread, WorkQueue& queue) {
    const Matrices matrices = store.fetch(*node.src[0], thread, queue);
    const Workspace space(node, matrices);
    char* const own = first_line(thread.work) + thread.index * space.thread_bytes;
    const Schedule schedule(node, matrices, own);
    char* const inputs = space.private_inputs
                             ? own + space.thread_bytes - space.input_bytes
                             : first_line(thread.work) + thread.count * space.thread_bytes;

    for (int64_t slot = thread.index; slot < schedule.unused; slot += thread.count) {
        std::fill_n(schedule.outputs[slot], node.ne[0], 0.f);
    }
    const int64_t slots = Schedule::slots_of(node);
    const int64_t first = space.private_inputs ? 0 : slots * thread.index / thread.count;
    const int64_t last = space.private_inputs ? slots : slots * (thread.index + 1) / thread.count;
    for (int64_t index = 0; index < schedule.batch_count; index++) {
        const Batch& batch = schedule.batches[index];
        const int64_t end = std::min(last, batch.first_slot + batch.tokens);
        for (int64_t slot = std::max(first, batch.first_slot); slot < end; slot++) {
            matrices.product.prepare(schedule.inputs[slot], matrices.columns,
                                     static_cast<int>(slot - batch.first_slot), batch.tokens,
                                     inputs + batch.first_slot * space.slot_bytes);
        }
    }
    if (!space.private_inputs) ggml::wait_for_all(thread);

    const int64_t each = std::max<int64_t>(
        1,
        std::min<int64_t>(ITEM_BYTES / matrices.strip_bytes, matrices.strips / 4 / thread.count));
    const int64_t pieces = divide_up(matrices.strips, each);
    queue.run(thread, schedule.batch_count * pieces, [&](int64_t item) {
        const Batch& batch = schedule.batches[item / pieces];
        const int64_t begin = item % pieces * each, end = std::min(begin + each, matrices.strips);
        for (int64_t strip = begin; strip < end; strip++) {
            const Rows rows = matrices.rows(batch.matrix, strip);
            const int64_t first_row = strip * matrices.product.strip_rows;
            float* const* outputs = schedule.outputs + batch.first_slot;
            if (head.trims(node, first_row)) {
                for (int token = 0; token < batch.tokens; token++) {
                    std::fill_n(outputs[token] + first_row, rows.count, head.TRIMMED_LOGIT);
                }
                continue;
            }
            const size_t offset = (batch.matrix * matrices.strips + strip) * matrices.strip_bytes;
            matrices.product.multiply(
                {rows, matrices.packed ? matrices.packed + offset : nullptr, matrices.columns,
                 inputs + batch.first_slot * space.slot_bytes, batch.tokens, outputs, first_row});
        }
    });
}

}  // namespace specdec
