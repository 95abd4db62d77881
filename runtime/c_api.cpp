// The C API: checks each argument, then hands over to an operator.
#include <extattn/extattn.h>

#include <cstdint>
#include <memory>
#include <new>

#include "runtime/operators/hybrid_attention.h"
#include "runtime/threads.h"

struct extattn_operator {
  extattn::runtime::Threads threads;
  std::unique_ptr<extattn::runtime::Attention> attention;
};

namespace extattn::runtime {
namespace {

constexpr size_t kMaxTokens = INT32_MAX;
constexpr size_t kMaxBytes = PTRDIFF_MAX;

template <typename Kind, typename Config>
Status create(const Config* config, const extattn_options* given, extattn_operator** op) {
  EXTATTN_TRY(check_not_null("op", static_cast<void*>(op)));
  *op = nullptr;
  EXTATTN_TRY(check_not_null("config", config));
  const extattn_options options = given != nullptr ? *given : extattn_options{};
  const Target* target = nullptr;
  EXTATTN_TRY(choose_target(options.target, target));

  std::unique_ptr<extattn_operator> created(new (std::nothrow) extattn_operator);
  std::unique_ptr<Kind> attention(new (std::nothrow) Kind);
  if (!created || !attention) return fail(EXTATTN_OUT_OF_MEMORY, "cannot allocate an operator");
  EXTATTN_TRY(created->threads.init(options.threads, options.pool));
  EXTATTN_TRY(attention->init(*target, *config));
  created->attention = std::move(attention);
  *op = created.release();
  return EXTATTN_OK;
}

struct Sizes {
  size_t array;  // x or y, in bytes
  size_t workspace;
};

Status measure(const extattn_operator* op, const extattn_call* call, Sizes& sizes) {
  EXTATTN_TRY(check_not_null("op", op));
  EXTATTN_TRY(check_not_null("call", call));
  if (call->tokens > kMaxTokens) {
    return fail(EXTATTN_UNSUPPORTED, "tokens must be at most %zu, not %zu", kMaxTokens,
                call->tokens);
  }
  const Attention& attention = *op->attention;
  sizes.array =
      saturating_multiply(call->batch, call->tokens * attention.channels() * sizeof(float));
  sizes.workspace = sizes.array == 0
                        ? 0
                        : attention.workspace_bytes(call->batch, call->tokens, op->threads.team());
  if (sizes.array > kMaxBytes || sizes.workspace > kMaxBytes) {
    return fail(EXTATTN_UNSUPPORTED, "a batch of %zu with %zu tokens does not fit in memory",
                call->batch, call->tokens);
  }
  return EXTATTN_OK;
}

struct Region {
  const char* name;
  const void* start;
  size_t bytes;

  [[nodiscard]] std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(start); }
};

Status check_apart(const Region& a, const Region& b) {
  if (a.address() - b.address() < b.bytes || b.address() - a.address() < a.bytes) {
    return fail(EXTATTN_INVALID_ARGUMENT, "%s must not overlap %s", a.name, b.name);
  }
  return EXTATTN_OK;
}

Status check_memory(const extattn_call& call, const Sizes& sizes) {
  const Region x{"x", call.x, sizes.array};
  const Region y{"y", call.y, sizes.array};
  const Region workspace{"the workspace", call.workspace, sizes.workspace};
  for (const Region& array : {x, y}) {
    EXTATTN_TRY(check_not_null(array.name, array.start));
    if (array.address() % alignof(float) != 0) {
      return fail(EXTATTN_INVALID_ARGUMENT, "%s is not aligned for floats", array.name);
    }
  }
  const size_t found = call.workspace != nullptr ? call.workspace_bytes : 0;
  if (found < sizes.workspace) {
    return fail(EXTATTN_INVALID_ARGUMENT, "the workspace must hold %zu bytes, not %zu",
                sizes.workspace, found);
  }
  EXTATTN_TRY(check_apart(y, x));
  EXTATTN_TRY(check_apart(workspace, x));
  return check_apart(workspace, y);
}

}  // namespace
}  // namespace extattn::runtime

namespace runtime = extattn::runtime;

const char* extattn_version() { return EXTATTN_VERSION; }

extattn_status extattn_create_ea(const extattn_ea_config* config, const extattn_options* options,
                                 extattn_operator** op) {
  return runtime::create<runtime::ExternalAttention>(config, options, op);
}

extattn_status extattn_create_sa(const extattn_sa_config* config, const extattn_options* options,
                                 extattn_operator** op) {
  return runtime::create<runtime::SelfAttention>(config, options, op);
}

extattn_status extattn_create_hybrid(const extattn_hybrid_config* config,
                                     const extattn_options* options, extattn_operator** op) {
  return runtime::create<runtime::HybridAttention>(config, options, op);
}

extattn_status extattn_workspace_size(const extattn_operator* op, const extattn_call* call,
                                      size_t* bytes) {
  EXTATTN_TRY(runtime::check_not_null("bytes", bytes));
  runtime::Sizes sizes{};
  EXTATTN_TRY(runtime::measure(op, call, sizes));
  *bytes = sizes.workspace;
  return EXTATTN_OK;
}

extattn_status extattn_run(const extattn_operator* op, const extattn_call* call) {
  runtime::Sizes sizes{};
  EXTATTN_TRY(runtime::measure(op, call, sizes));
  if (sizes.array == 0) return EXTATTN_OK;
  EXTATTN_TRY(runtime::check_memory(*call, sizes));
  op->attention->run(call->x, call->y, nullptr, call->batch, call->tokens, call->workspace,
                     op->threads.team());
  return EXTATTN_OK;
}

// NOLINTNEXTLINE(misc-const-correctness): destroying is not a const use.
void extattn_destroy(extattn_operator* op) { delete op; }
