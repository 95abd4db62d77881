#pragma once

#include "pipelines/error.h"
#include "runtime/common/engine.h"
#include "runtime/cpu/self_attention.h"

namespace extattn::model {

// Self-attention on one sample that gives only the first token's output. The other tokens are only
// keys and values.
class ClassTokenAttention final : public runtime::Engine {
 public:
  ClassTokenAttention(const runtime::Cpu& cpu, const runtime::Form& form,
                      const extattn_weights& weights)
      : channels_(form.channels()), attention_(cpu, form) {
    check(runtime::allocate_for(memory_, [&](runtime::Arena& arena) { attention_.place(arena); }));
    attention_.fill(weights);
  }

  [[nodiscard]] runtime::Status check_limits(const extattn_call& /*call*/) const override {
    return EXTATTN_OK;
  }

  [[nodiscard]] std::size_t workspace_bytes(const extattn_call& call,
                                            const runtime::Team& team) const override {
    runtime::Arena arena;
    attention_.take_scratch(arena, call.tokens, team.size(), {});
    return arena.bytes();
  }

  [[nodiscard]] runtime::Status run(const extattn_call& call, const float* residual,
                                    const runtime::Team& team) const override {
    runtime::Arena arena(call.workspace);
    const auto rows_of = [&](const float* data) {
      return runtime::TokenArray({{data, channels_}}, channels_);
    };
    attention_.run_queries({rows_of(call.x), rows_of(call.y), call.tokens, residual}, 1,
                           attention_.take_scratch(arena, call.tokens, team.size(), {}),
                           team.for_work(2 * call.tokens * channels_ * channels_));
    return EXTATTN_OK;
  }

 private:
  std::size_t channels_;
  runtime::SelfAttention attention_;
  runtime::Owned<std::byte> memory_;
};

}  // namespace extattn::model
