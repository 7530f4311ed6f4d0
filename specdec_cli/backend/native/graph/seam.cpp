// Where the library joins ggml, and the C functions that Python calls.
//
// ggml's CPU backend offers every node to a list of extensions, inside its own thread pool. Ours
// declines them all unless Python has made a model current.
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "graph/nodes.h"

namespace specdec {
namespace {

enum class Role : char { UNSEEN, OTHER, ROW_BY_ROW, LOOKUP, ROPE, SOFTMAX, PRODUCT, ATTENTION };

// llama.cpp computes these for one token after another, each in a way that no batch can change.
constexpr std::string_view ROW_BY_ROW =
    " NONE RESHAPE VIEW PERMUTE TRANSPOSE DUP CPY CONT CONCAT REPEAT PAD FILL ARANGE SET_ROWS"
    " ADD ADD_ID SUB MUL DIV SCALE SQR SQRT CLAMP UNARY GLU NORM RMS_NORM L2_NORM SUM_ROWS"
    " ARGSORT TOP_K SSM_CONV SSM_SCAN GATED_DELTA_NET ";

Role role_of(const std::string& name) {
    if (name == "MUL_MAT" || name == "MUL_MAT_ID") return Role::PRODUCT;
    if (name == "FLASH_ATTN_EXT") return Role::ATTENTION;
    if (name == "SOFT_MAX") return Role::SOFTMAX;
    if (name == "GET_ROWS") return Role::LOOKUP;
    if (name == "ROPE") return Role::ROPE;
    const bool listed = ROW_BY_ROW.find(" " + name + " ") != ROW_BY_ROW.npos;
    return listed ? Role::ROW_BY_ROW : Role::OTHER;
}

// Release 0.2 left these formats to llama.cpp, which rounds in another way.
bool is_newer_than_0_2(Type type) {
    constexpr Type NEWER[] = {Type::Q4_1,   Type::Q5_1,  Type::Q2_K,    Type::Q3_K, Type::IQ2_XXS,
                              Type::IQ2_XS, Type::IQ2_S, Type::IQ3_XXS, Type::IQ3_S};
    return std::count(std::begin(NEWER), std::end(NEWER), type);
}

class Model : public ggml::NodeHandler {
  public:
    Model(const Kernels& kernels, size_t copy_bytes, bool requantize, bool trim, bool as_0_2)
        : kernels_(kernels),
          trim_(trim),
          as_0_2_(as_0_2),
          store_(kernels, copy_bytes, requantize) {}

    bool work_size(int threads, const ggml::Tensor* node, size_t& bytes) override {
        if (!(node->flags & ggml::FLAG_COMPUTE) || !node->ne[1] || !node->ne[2]) return false;
        const Role role = learn_role(*node);
        if (trim_ && role == Role::LOOKUP) head_.see_lookup(*node);
        if (trim_ && role == Role::ROPE) head_.see_rope(*node);
        if (role == Role::PRODUCT && takes_product(*node)) {
            if (trim_) head_.see_product(*node);
            bytes = plan_product(store_, *node, threads);
            return true;
        }
        if (role == Role::ATTENTION && covers_attention(*node, lists_)) {
            bytes = plan_attention(*node, lists_, threads);
            return true;
        }
        // A softmax with a mask is attention, whose sums depend on the length of the cache.
        const bool attends = role == Role::ATTENTION || (role == Role::SOFTMAX && node->src[1]);
        if (attends || role == Role::PRODUCT || role == Role::OTHER) note_left(*node, role);
        return false;
    }

    bool compute_forward(ggml::Thread* thread, ggml::Tensor* node) override {
        const auto op = static_cast<size_t>(node->op);
        const Role role = op < roles_.size() ? roles_[op] : Role::OTHER;
        if (role == Role::PRODUCT && takes_product(*node)) {
            compute_product(store_, head_, *node, *thread, queue_);
            return true;
        }
        if (role == Role::ATTENTION && covers_attention(*node, lists_)) {
            compute_attention(kernels_, *node, lists_, *thread, queue_);
            return true;
        }
        return false;
    }

    void begin_graph(CellLists* lists) {
        lists_ = lists;
        if (lists_) lists_->forget();
    }

    TrimmedHead& head() { return head_; }
    const char* left() const { return left_.c_str(); }
    size_t copied_bytes() const { return store_.used_bytes(); }

  private:
    bool takes_product(const ggml::Tensor& node) const {
        return covers_product(kernels_, node) && !(as_0_2_ && is_newer_than_0_2(node.src[0]->type));
    }

    Role learn_role(const ggml::Tensor& node) {
        const auto op = static_cast<size_t>(node.op);
        if (op >= roles_.size()) roles_.resize(op + 1, Role::UNSEEN);
        if (roles_[op] == Role::UNSEEN) roles_[op] = role_of(ggml::call.op_name(node.op));
        return roles_[op];
    }

    void note_left(const ggml::Tensor& node, Role role) {
        std::string line = ggml::call.op_name(node.op);
        if (role == Role::PRODUCT) line = line + " " + ggml::call.type_name(node.src[0]->type);
        if (noted_.insert(line).second) left_ += line + "\n";
    }

    const Kernels& kernels_;
    const bool trim_, as_0_2_;
    WeightStore store_;
    TrimmedHead head_;
    CellLists* lists_ = nullptr;
    WorkQueue queue_;
    std::vector<Role> roles_;  // By operation.
    std::set<std::string> noted_;
    std::string left_;
};

struct Offer : ggml::Extension {
    Model* current = nullptr;
    bool supports_op(void*, const ggml::Tensor*) override { return false; }
    ggml::NodeHandler* get_tensor_traits(const ggml::Tensor*) override { return current; }
};

Offer offer;
ggml::BufferType entry = {{}, nullptr, &offer};

}  // namespace

EXPORTED const char* specdec_sources() { return SOURCES_DIGEST; }

// False if ggml's tensors are not laid out as in graph/ggml.h.
EXPORTED bool specdec_attach(const ggml::Functions* functions) {
    constexpr size_t OBJECT_BYTES = 32;  // What ggml stores in front of each tensor.
    if (functions->tensor_overhead() != OBJECT_BYTES + sizeof(ggml::Tensor)) return false;
    ggml::call = *functions;
    read_grids();
    ggml::call.extra_buffer_types().push_back(&entry);
    return true;
}

// `requantize` and `trim` change the logits, so they are for drafts.
EXPORTED void* specdec_open(const void* kernels, size_t copy_bytes, bool requantize, bool trim,
                            bool as_0_2) {
    return new Model(*static_cast<const Kernels*>(kernels), copy_bytes, requantize, trim, as_0_2);
}

EXPORTED void specdec_close(void* model) { delete static_cast<Model*>(model); }

EXPORTED void specdec_use(void* model, void* lists) {
    offer.current = static_cast<Model*>(model);
    if (model) offer.current->begin_graph(static_cast<CellLists*>(lists));
}

// Null if llama.cpp's cells are not laid out as in graph/cell_lists.h.
EXPORTED void* specdec_open_lists(const llama::CacheMethods* methods, const void* first,
                                  const void* second, size_t cells) {
    auto lists = std::make_unique<CellLists>(*methods, first, second);
    return lists->size() == cells ? lists.release() : nullptr;
}

EXPORTED void specdec_close_lists(void* lists) { delete static_cast<CellLists*>(lists); }
EXPORTED size_t specdec_used_cells(void* lists) { return static_cast<CellLists*>(lists)->used(); }

EXPORTED void specdec_recall(void* model, const int32_t* tokens, size_t count) {
    static_cast<Model*>(model)->head().recall(tokens, count);
}

// A line for each kind of node so far that llama.cpp computed, and whose bits a batch may change.
EXPORTED const char* specdec_left(void* model) { return static_cast<Model*>(model)->left(); }

EXPORTED size_t specdec_copied_bytes(void* model) {
    return static_cast<Model*>(model)->copied_bytes();
}

}  // namespace specdec
