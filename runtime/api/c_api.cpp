// The C API: checks each argument, then hands over to an engine.
#include <extattn/extattn.h>

#include <memory>

#include "runtime/api/checks.h"
#include "runtime/api/operator_handle.h"
#include "runtime/common/call_options.h"
#include "runtime/common/memory.h"

namespace extattn::runtime {
namespace {

template <typename Config>
Status create(const Config* config, const extattn_options* given, extattn_operator** op) {
  EXTATTN_TRY(check_not_null("op", static_cast<void*>(op)));
  *op = nullptr;
  EXTATTN_TRY(check_not_null("config", config));
  const extattn_options options = given != nullptr ? *given : extattn_options{};

  std::unique_ptr<extattn_operator> created;
  EXTATTN_TRY(make_new(created));
  extattn_weights weights{};
  EXTATTN_TRY(read(*config, created->form, weights));
  created->weights_per_call = options.weights_per_call != 0;
  if (!created->weights_per_call) EXTATTN_TRY(check_weights(created->form, weights));
  EXTATTN_TRY(created->threads.init(options.threads, options.pool));
  EXTATTN_TRY(make_engine(options, created->form, created->weights_per_call ? nullptr : &weights,
                          created->engine));
  *op = created.release();
  return EXTATTN_OK;
}

bool writes_nothing(const extattn_call& call) {
  return call.gradients == nullptr &&
         (call.batch == 0 || (call.tokens == 0 && call.used_slots == nullptr));
}

// Null if the operator has none for this call.
const Engine* engine_for(const extattn_operator& op, const extattn_call& call) {
  return call.gradients != nullptr ? op.engine->backward() : op.engine.get();
}

Status check_served(const extattn_operator& op, const extattn_call& call) {
  const char* const option = call.typed != nullptr ? "typed" : first_training_option_of(call);
  if (option != nullptr && !op.engine->serves_training())
    return fail(EXTATTN_UNSUPPORTED, "%s needs the general library, on a CPU or a GPU", option);
  if (engine_for(op, call) != nullptr) return EXTATTN_OK;
  return fail(EXTATTN_UNSUPPORTED,
              "gradients need an operator with weights_per_call, in f32 or bf16");
}

Status measure(const extattn_operator* op, const extattn_call* call, size_t& bytes) {
  EXTATTN_TRY(check_not_null("op", op));
  EXTATTN_TRY(check_not_null("call", call));
  if (call->quantised != nullptr && !op->engine->takes_quantised()) {
    return fail(EXTATTN_UNSUPPORTED, "quantised arrays need the target \"hexagon\"");
  }
  EXTATTN_TRY(check_options(op->form, op->weights_per_call, *call));
  EXTATTN_TRY(check_served(*op, *call));
  const Engine& engine = *engine_for(*op, *call);
  EXTATTN_TRY(engine.check_limits(*call));
  const size_t needed =
      writes_nothing(*call) ? 0 : engine.workspace_bytes(*call, op->threads.team());
  if (needed > kMaxBytes) return fail_too_large(*call);
  bytes = needed;
  return EXTATTN_OK;
}

}  // namespace
}  // namespace extattn::runtime

namespace runtime = extattn::runtime;

const char* extattn_version() { return EXTATTN_VERSION; }

extattn_status extattn_create_ea(const extattn_ea_config* config, const extattn_options* options,
                                 extattn_operator** op) {
  return runtime::create(config, options, op);
}

extattn_status extattn_create_sa(const extattn_sa_config* config, const extattn_options* options,
                                 extattn_operator** op) {
  return runtime::create(config, options, op);
}

extattn_status extattn_create_hybrid(const extattn_hybrid_config* config,
                                     const extattn_options* options, extattn_operator** op) {
  return runtime::create(config, options, op);
}

extattn_status extattn_workspace_size(const extattn_operator* op, const extattn_call* call,
                                      size_t* bytes) {
  EXTATTN_TRY(runtime::check_not_null("bytes", bytes));
  return runtime::measure(op, call, *bytes);
}

extattn_status extattn_run(const extattn_operator* op, const extattn_call* call) {
  size_t workspace_bytes = 0;
  EXTATTN_TRY(runtime::measure(op, call, workspace_bytes));
  if (runtime::writes_nothing(*call)) return EXTATTN_OK;
  EXTATTN_TRY(runtime::check_arrays(op->form, *call, workspace_bytes));
  return runtime::engine_for(*op, *call)->run(*call, nullptr, op->threads.team());
}

// NOLINTNEXTLINE(misc-const-correctness): destroying is not a const use.
void extattn_destroy(extattn_operator* op) { delete op; }
