// Spreads a batch over the workers, and finds each sample's weights and live tokens.
//
// A Kind of attention says how to do one sample. It owns no memory: `place` gives it room for its
// packed weights and `fill` packs them, either once or in the workspace of each call.
#include <algorithm>
#include <type_traits>

#include "runtime/api/hardware.h"
#include "runtime/common/call_options.h"
#include "runtime/cpu/backward_engine.h"
#include "runtime/cpu/hybrid_attention.h"
#include "runtime/cpu/live_tokens.h"
#include "runtime/cpu/short_samples.h"

namespace extattn::runtime {
namespace {

#ifdef EXTATTN_ONLY_KIND  // in a generated operator
constexpr bool kIsGeneral = false;
#else
constexpr bool kIsGeneral = true;
#endif

template <typename Kind>
class CpuEngine final : public Engine {
 public:
  CpuEngine(const Cpu& cpu, const Form& form)
      : form_(form),
        kind_(cpu, form),
        target_(cpu.target),
        group_(choose_products(*cpu.target, cpu.precision).group) {}

  Status keep(extattn_weights weights) {
    const auto lay_out = [&](Arena& arena) {
      kind_.place(arena);
      const auto keep_copy = [&](const float*& values, size_t count) {
        float* const copy = arena.take(values != nullptr ? 1 : 0, count).data;
        if (values != nullptr && copy != nullptr) values = std::copy_n(values, count, copy) - count;
      };
      keep_copy(weights.gate_weight, form_.channels());
      keep_copy(weights.gate_bias, 1);
    };
    EXTATTN_TRY(allocate_for(memory_, lay_out));
    kind_.fill(weights);
    has_gate_ = weights.gate_weight != nullptr;
    return EXTATTN_OK;
  }

  void set_backward(std::unique_ptr<Engine> backward) { backward_ = std::move(backward); }
  [[nodiscard]] const Engine* backward() const override { return backward_.get(); }
  [[nodiscard]] bool serves_training() const override { return kIsGeneral; }

  [[nodiscard]] Status check_limits(const extattn_call& call) const override {
    return check_on_host(call);
  }

  [[nodiscard]] size_t workspace_bytes(const extattn_call& call, const Team& team) const override {
    if (call.high_pass != nullptr) return 0;
    Arena arena;
    Kind kind = kind_;
    if (has_call_weights(call)) kind.place(arena);
    static_cast<void>(take_workspaces(call, plan(call, team), arena));
    return arena.bytes();
  }

  Status run(const extattn_call& call, const float* residual, const Team& team) const override {
    if constexpr (kIsGeneral && std::is_same_v<Kind, HybridAttention>) {
      if (call.high_pass != nullptr) return only_split(call, team);
    }
    // Columns that take no part, and short samples, write none.
    if (call.column_logsumexp != nullptr && form_.external && call.tokens > 0)
      std::fill_n(call.column_logsumexp, call.batch * form_.external->all_slots(), 0.0F);
    Arena arena(call.workspace);
    Kind kind = kind_;
    if (has_call_weights(call)) {
      kind.place(arena);
      kind.fill(*call.weights);
    }
    const Plan planned = plan(call, team);
    // One worker has all the rest, which a small call has no time to measure.
    const Rows<std::byte> workspaces = planned.for_whole.size() > 1
                                           ? take_workspaces(call, planned, arena)
                                           : arena.take<std::byte>(1, 0);
    const auto run_samples = [&](Range samples, size_t worker, const Team& helpers) {
      const size_t step = are_short(call) && !has_sample_weights(call) ? call.batch : 1;
      samples.in_steps(step, [&](Range some) {
        run_on(kind, call, some, residual, Arena(workspaces[worker]), helpers);
      });
    };
    const auto run_alone = [&](size_t worker, Range part) { run_samples(part, worker, {}); };
    if (are_uneven(call) && !are_short(call)) {
      planned.for_whole.parallel_for_uneven(planned.whole_samples, run_alone);
    } else {
      planned.for_whole.parallel_for(planned.whole_samples, 1, run_alone);
    }
    run_samples({planned.whole_samples, call.batch}, 0, planned.for_shared);
    return EXTATTN_OK;
  }

 private:
  // Whole samples need no hand-overs, so workers take those for as long as that keeps them all
  // busy. The samples left over are shared, one after another.
  struct Plan {
    size_t whole_samples;
    Team for_whole;
    Team for_shared;
  };

  static bool has_sample_weights(const extattn_call& call) {
    return call.weights != nullptr && call.weights->memories_per_sample != 0;
  }

  static bool has_call_weights(const extattn_call& call) {
    return call.weights != nullptr && !has_sample_weights(call);
  }

  [[nodiscard]] CallTraits traits_of(const extattn_call& call) const {
    const bool stages =
        !form_.self && !(x_of(call).is_rows_of_floats() && y_of(call).is_rows_of_floats());
    return {call.channels_first == 0 && !form_.adds_residual &&
                typed_arrays(call).y_type == EXTATTN_FLOAT32,
            stages};
  }

  [[nodiscard]] TokenArray x_of(const extattn_call& call) const {
    return TokenArray::x_of(*target_, form_, call);
  }
  [[nodiscard]] TokenArray y_of(const extattn_call& call) const {
    return TokenArray::y_of(*target_, form_, call);
  }

  [[nodiscard]] bool are_uneven(const extattn_call& call) const {
    const bool has_gate =
        call.weights != nullptr ? call.weights->gate_weight != nullptr : has_gate_;
    return call.mask != nullptr || call.active_slots != nullptr || has_gate;
  }

  static constexpr bool kIsExternal = std::is_same_v<Kind, ExternalAttention>;

  [[nodiscard]] bool are_short(const extattn_call& call) const {
    return kIsExternal && !form_.adds_residual && is_short(call.tokens, target_->lanes);
  }

  // As multiply-adds in f32. Normalising a score takes about as long as 30.
  [[nodiscard]] size_t work_of(size_t tokens) const {
    const size_t scores = form_.external ? form_.external->all_slots() : 0;
    return saturating_multiply(tokens,
                               (form_.multiply_adds_per_token(tokens) / group_) + (30 * scores));
  }

  // A workspace for long samples also serves short ones.
  [[nodiscard]] size_t bytes_if_short(extattn_call call, Arena arena) const {
    call.tokens = std::min(call.tokens, target_->lanes / 2);
    if constexpr (kIsExternal) {
      if (are_short(call)) static_cast<void>(ShortSamples(kind_, *target_, form_, call, arena));
    }
    return arena.bytes();
  }

  [[nodiscard]] Plan plan(const extattn_call& call, const Team& team) const {
    const size_t work = work_of(call.tokens);
    const Team for_batch = team.for_work(saturating_multiply(call.batch, work));
    const Team for_shared = team.for_work(work).at_most(divide_up(call.tokens, 2 * kTokenGroup));
    const size_t left_over = call.batch % for_batch.size();
    const size_t whole = left_over < for_shared.size() ? call.batch - left_over : call.batch;
    return {whole, for_batch.at_most(whole), for_shared};
  }

  // One for each of for_whole. The shared samples reuse the memory.
  Rows<std::byte> take_workspaces(const extattn_call& call, const Plan& planned,
                                  Arena& arena) const {
    const auto& [whole, for_whole, for_shared] = planned;
    const auto bytes_for = [&](size_t workers) {
      Arena measured;
      if (has_sample_weights(call)) Kind(kind_).place(measured);
      const size_t for_short = bytes_if_short(call, measured);
      LiveTokens::take_scratch(measured, form_, call, x_of(call), y_of(call));
      kind_.take_scratch(measured, call.tokens, workers, traits_of(call));
      return std::max(measured.bytes(), for_short);
    };
    const size_t alone = whole > 0 ? bytes_for(1) : 0;
    const size_t shared = whole < call.batch ? bytes_for(for_shared.size()) : 0;
    const size_t each = std::max(alone, saturating_add(shared / for_whole.size(), 1));
    return arena.take_for_each<std::byte>(for_whole.size(), each);
  }

  [[nodiscard]] Status only_split(const extattn_call& call, const Team& team) const {
    const size_t rows = call.batch * call.tokens;
    const Rows<float> low{call.y, form_.channels()};
    const Rows<float> high{call.high_pass, form_.channels()};
    // Moving a value takes about as long as 30 multiply-adds.
    const Team helpers = team.for_work(saturating_multiply(rows * form_.channels(), 30));
    helpers.parallel_for(rows, kTokenGroup, [&](size_t, Range part) {
      for (size_t row = part.begin; row < part.end;) {
        const size_t token = row % call.tokens;
        const size_t count = std::min(call.tokens - token, part.end - row);
        kind_.split({.x = x_of(call).of_sample(row / call.tokens), .tokens = call.tokens},
                    {token, token + count}, low.from(row), high.from(row));
        row += count;
      }
    });
    return EXTATTN_OK;
  }

  // One sample, or any number of short ones that have the same weights.
  void run_on(Kind kind, const extattn_call& call, Range samples, const float* residual,
              Arena arena, const Team& team) const {
    const size_t index = samples.begin;
    if (has_sample_weights(call)) {
      kind.place(arena);
      kind.fill(weights_of_sample(form_, *call.weights, index));
    }
    if constexpr (kIsExternal) {
      if (are_short(call)) {
        ShortSamples(kind, *target_, form_, call, arena).run(samples);
        return;
      }
    }
    const TokenArray x = x_of(call);
    const TokenArray y = y_of(call);
    const LiveTokens live(form_, call, index, x, y,
                          LiveTokens::take_scratch(arena, form_, call, x, y));
    const auto scratch = kind.take_scratch(arena, call.tokens, team.size(), traits_of(call));
    Sample sample = live.gather(team);
    if (residual != nullptr) sample.residual = residual + (sample.y.rows().data - call.y);
    kind.run(sample, scratch, team.for_work(work_of(sample.tokens)));
    live.scatter();
  }

  Form form_;
  Kind kind_;
  const Target* target_;
  size_t group_;
  bool has_gate_ = false;
  Owned<std::byte> memory_;
  std::unique_ptr<Engine> backward_;
};

template <typename Kind>
Status make(const Cpu& cpu, const Form& form, const extattn_weights* weights,
            std::unique_ptr<Engine>& engine) {
  std::unique_ptr<CpuEngine<Kind>> made;
  EXTATTN_TRY(make_new(made, cpu, form));
  if (weights != nullptr) EXTATTN_TRY(made->keep(*weights));
  if constexpr (kIsGeneral && std::is_same_v<Kind, ExternalAttention>) {
    std::unique_ptr<Engine> backward;
    if (weights == nullptr && cpu.precision != EXTATTN_INT8)
      EXTATTN_TRY(make_backward_engine(cpu, form, backward));
    made->set_backward(std::move(backward));
  }
  engine = std::move(made);
  return EXTATTN_OK;
}

}  // namespace

Status make_engine(const Hardware& hardware, const Form& form, const extattn_weights* weights,
                   std::unique_ptr<Engine>& engine) {
#ifdef EXTATTN_ONLY_KIND
  return make<EXTATTN_ONLY_KIND>(hardware.cpu, form, weights, engine);
#else
  if (hardware.gpu != nullptr) return gpu::make_engine(*hardware.gpu, form, weights, engine);
  if (!form.self) return make<ExternalAttention>(hardware.cpu, form, weights, engine);
  if (!form.external) return make<SelfAttention>(hardware.cpu, form, weights, engine);
  return make<HybridAttention>(hardware.cpu, form, weights, engine);
#endif
}

}  // namespace extattn::runtime
