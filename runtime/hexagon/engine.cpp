// The target "hexagon". In a library built for it, this is the only engine.
#include "runtime/common/engine.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/hexagon/external_attention.h"
#include "runtime/hexagon/hybrid.h"
#include "runtime/hexagon/options.h"
#include "runtime/hexagon/sample_arrays.h"
#include "runtime/hexagon/self_attention.h"

namespace extattn::runtime {
namespace fixed {
namespace {

constexpr const char* kName = "hexagon";

Status refuse_if(bool is_asked_for, const char* what) {
  return is_asked_for ? fail(EXTATTN_UNSUPPORTED, "target \"%s\" does not run %s", kName, what)
                      : EXTATTN_OK;
}

Status check_terms(const char* what, size_t count) {
  if (count <= kMostFixedTerms) return EXTATTN_OK;
  return fail(EXTATTN_UNSUPPORTED, "target \"%s\" takes at most %d %s, not %zu", kName,
              kMostFixedTerms, what, count);
}

class FixedPointEngine final : public Engine {
 public:
  explicit FixedPointEngine(const Form& form) : form_(form) {}

  Status keep(const extattn_weights& weights) {
    EXTATTN_TRY(check_terms("channels", form_.channels()));
    if (form_.external) {
      EXTATTN_TRY(check_terms("slots in a memory", form_.external->memory_slots()));
      EXTATTN_TRY(external_.init(*form_.external, weights));
    }
    return form_.self ? self_.init(*form_.self, weights) : EXTATTN_OK;
  }

  [[nodiscard]] Status check_limits(const extattn_call& call) const override {
    EXTATTN_TRY(refuse_if(call.on_device != 0, "on_device"));
    EXTATTN_TRY(refuse_if(call.channels_first != 0, "channels_first"));
    EXTATTN_TRY(refuse_if(strides_of_x(form_, call).channel != 1, "a stride between channels"));
    EXTATTN_TRY(refuse_if(call.attention != nullptr, "the attention output"));
    return check_terms("keys for a chunk of queries",
                       form_.self ? self_.most_keys(call.tokens) : 0);
  }

  [[nodiscard]] bool takes_quantised() const override { return true; }

  [[nodiscard]] size_t workspace_bytes(const extattn_call& call, const Team& team) const override {
    Arena arena;
    static_cast<void>(lay_out(arena, call, team));
    return arena.bytes();
  }

  Status run(const extattn_call& call, const float* /*residual*/, const Team& team) const override {
    Arena arena(call.workspace);
    VectorUnits units;
    Plan plan = lay_out(arena, call, team);
    plan.job.units = &units;
    for (size_t index = 0; index < call.batch; ++index) {
      SampleArrays arrays(form_, call, index, plan.places);
      plan.job.tokens = arrays.live_tokens();
      if (!form_.self) {
        run_external(arrays, arrays, call, index, plan);
      } else if (!form_.external) {
        self_.run(arrays, arrays, plan.job, plan.self);
      } else {
        run_hybrid(arrays, call, index, plan);
      }
      EXTATTN_TRY(units.status());
      arrays.finish();
    }
    return EXTATTN_OK;
  }

 private:
  struct Plan {
    Job job;
    std::uint32_t* places;
    ExternalAttention::Scratch external;
    SelfAttention::Scratch self;
    Matrix x;
    Matrix low;
    Matrix high;
  };

  Plan lay_out(Arena& arena, const extattn_call& call, const Team& team) const {
    const size_t tokens = call.tokens;
    const size_t work = saturating_multiply(tokens, form_.multiply_adds_per_token(tokens) / 4);
    Plan plan{{tokens, team.for_work(work).at_most(divide_up(tokens, kChunkTokens))},
              arena.take<std::uint32_t>(call.mask != nullptr ? 1 : 0, tokens).data};
    Job& job = plan.job;
    if (form_.external) plan.external = external_.take_scratch(arena, tokens, job.widths);
    if (form_.self) plan.self = self_.take_scratch(arena, tokens, job.widths);
    if (form_.external && form_.self) {
      for (Matrix* each : {&plan.x, &plan.low, &plan.high})
        *each = take_matrix(arena, tokens, form_.channels());
    }
    Arena measured;
    const WorkerScratch one(measured, job.widths);
    job.scratch = arena.take_for_each<std::byte>(job.team.size(), measured.bytes());
    return plan;
  }

  void run_external(const Source& x, Sink& y, const extattn_call& call, size_t index,
                    const Plan& plan) const {
    const size_t used = call.active_slots != nullptr
                            ? static_cast<size_t>(call.active_slots[index])
                            : external_.choose_slots(x, plan.job, plan.external);
    if (call.used_slots != nullptr) call.used_slots[index] = static_cast<std::int64_t>(used);
    external_.run(x, y, used, plan.job, plan.external);
  }

  void run_hybrid(SampleArrays& arrays, const extattn_call& call, size_t index,
                  const Plan& plan) const {
    const Job& job = plan.job;
    const size_t channels = form_.channels();
    job.for_each_chunk([&](Range chunk, const WorkerScratch& own) {
      arrays.load(chunk, {0, channels}, plan.x.from(chunk.begin), own);
    });
    float range = 0;
    job.units->with_one([&] { range = equalise_ranges(plan.x, job.tokens, channels); });
    job.for_each_chunk([&](Range chunk, const WorkerScratch&) {
      extattn_fixed_split_frequencies(
          view(plan.x.values, channels, job.tokens), static_cast<std::int32_t>(chunk.begin),
          static_cast<int>(form_.over), static_cast<std::int32_t>(form_.grid_width),
          view(plan.low.values.from(chunk.begin), channels, chunk.size()),
          view(plan.high.values.from(chunk.begin), channels, chunk.size()));
    });
    for (const Matrix& part : {plan.low, plan.high}) std::fill_n(part.ranges, job.tokens, range);
    Kept of_self_attention(plan.x);
    self_.run(Kept(plan.high), of_self_attention, job, plan.self);
    Plus both(plan.x, arrays);
    run_external(Kept(plan.low), both, call, index, plan);
  }

  Form form_;
  ExternalAttention external_;
  SelfAttention self_;
};

}  // namespace

Status check_options(const extattn_options& options) {
  if (options.target != nullptr && extattn_target_runs_here(options.target) == 0) {
    return fail(EXTATTN_INVALID_ARGUMENT, "target must be %s, not \"%s\"", kName, options.target);
  }
  EXTATTN_TRY(check_choice("precision", options.precision, EXTATTN_INT8));
  // Zero is the default of every option, and here that is the one precision that there is.
  if (options.precision != extattn_precision{} && options.precision != EXTATTN_INT8) {
    return fail(EXTATTN_UNSUPPORTED, "target \"%s\" runs only int8, not %s", kName,
                kPrecisionNames[options.precision]);
  }
  return EXTATTN_OK;
}

}  // namespace fixed

Status make_engine(const extattn_options& options, const Form& form, const extattn_weights* weights,
                   std::unique_ptr<Engine>& engine) {
  EXTATTN_TRY(fixed::check_options(options));
  if (weights == nullptr) return fixed::refuse_if(true, "weights_per_call");
  std::unique_ptr<fixed::FixedPointEngine> made;
  EXTATTN_TRY(make_new(made, form));
  fixed::VectorUnits units;
  Status kept = EXTATTN_OK;
  units.with_one([&] { kept = made->keep(*weights); });
  EXTATTN_TRY(units.status());
  EXTATTN_TRY(kept);
  engine = std::move(made);
  return EXTATTN_OK;
}

}  // namespace extattn::runtime

const char* extattn_target_name(size_t index) {
  return index == 0 ? extattn::runtime::fixed::kName : nullptr;
}

int extattn_target_runs_here(const char* name) {
  return name != nullptr && std::strcmp(name, extattn::runtime::fixed::kName) == 0 ? 1 : 0;
}
