// What a generated operator was made for. It holds calls to that, and hands them to the C API.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/common/call_options.h"
#include "runtime/common/form.h"

namespace extattn::runtime {

struct Request {
  enum class Kind : std::uint8_t { ea, sa, hybrid };

  Kind kind;
  extattn_hybrid_config config;  // without weights
  size_t tokens;                 // 0: any number
  extattn_precision precision;
  int threads;
  bool takes_call_options;
  std::span<const std::string_view> targets;

  [[nodiscard]] Status create(const extattn_weights* given, size_t channels, size_t slots,
                              const extattn_options* given_options, extattn_operator** op) const {
    EXTATTN_TRY(check_not_null("op", static_cast<void*>(op)));
    *op = nullptr;
    extattn_options options = given_options != nullptr ? *given_options : extattn_options{};
    if (options.weights_per_call == 0) EXTATTN_TRY(check_not_null("weights", given));
    const extattn_weights weights = given != nullptr ? *given : extattn_weights{};
    EXTATTN_TRY(check(options, weights));
    options.precision = precision;
    if (options.pool.parallel_for == nullptr) {
      if (threads == 1 && options.threads > 1) {
        return fail(EXTATTN_UNSUPPORTED,
                    "%d threads need a pool, or an operator that was generated with THREADS",
                    options.threads);
      }
      if (options.threads == 0) options.threads = threads;
    }

    extattn_hybrid_config all = config;
    all.ea.channels = all.sa.channels = channels;
    all.ea.slots = slots;
    all.ea.mk = weights.mk;
    all.ea.mv = weights.mv;
    all.ea.key_bias = weights.key_bias;
    all.ea.value_bias = weights.value_bias;
    all.ea.gate_weight = weights.gate_weight;
    all.ea.gate_bias = weights.gate_bias;
    all.sa.qkv = weights.qkv;
    all.sa.out = weights.out;
    all.sa.qkv_bias = weights.qkv_bias;
    all.sa.out_bias = weights.out_bias;
    if (kind == Kind::ea) return extattn_create_ea(&all.ea, &options, op);
    if (kind == Kind::sa) return extattn_create_sa(&all.sa, &options, op);
    return extattn_create_hybrid(&all, &options, op);
  }

  [[nodiscard]] Status check(const extattn_call* call) const {
    if (call == nullptr) return check_not_null("call", call);
    if (tokens != 0 && call->tokens != tokens) {
      return fail(EXTATTN_INVALID_ARGUMENT, "this operator was generated for %zu tokens, not %zu",
                  tokens, call->tokens);
    }
    return check_option(first_option_of(*call));
  }

 private:
  [[nodiscard]] Status check_option(const char* name) const {
    if (name == nullptr || takes_call_options) return EXTATTN_OK;
    return fail(EXTATTN_UNSUPPORTED, "%s needs an operator that was generated with CALL_OPTIONS",
                name);
  }

  [[nodiscard]] Status check(const extattn_options& options, const extattn_weights& weights) const {
    if (options.precision != EXTATTN_F32 && options.precision != precision) {
      return fail(EXTATTN_UNSUPPORTED, "this operator was generated for %s",
                  kPrecisionNames[precision]);
    }
    if (options.target != nullptr && std::ranges::find(targets, options.target) == targets.end()) {
      return fail(EXTATTN_UNSUPPORTED, "this operator was not generated for target \"%s\"",
                  options.target);
    }
    if (options.weights_per_call != 0) return check_option("weights_per_call");
    if (weights.memories_per_sample != 0)
      return fail(EXTATTN_INVALID_ARGUMENT, "memories_per_sample needs weights_per_call");
    return check_option(weights.gate_weight != nullptr ? "a gate" : nullptr);
  }
};

}  // namespace extattn::runtime
