// Runs External Attention with the kernels that were made for its sizes.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/call_options.h"
#include "runtime/engine.h"
#include "runtime/fused/kernels.h"
#include "runtime/view.h"

namespace extattn::runtime::fused {

// A buffer whose shape the kernel knows.
class Address {
 public:
  Address(const float* data) {
    buffer_.host = reinterpret_cast<std::uint8_t*>(const_cast<float*>(data));
    buffer_.dim = empty.data();
  }
  operator halide_buffer_t*() { return &buffer_; }

 private:
  static inline std::array<halide_dimension_t, 4> empty;
  halide_buffer_t buffer_{};
};

// The panels and the bias of each head, or of all where they share them.
class Memory {
 public:
  void place(Arena& arena, const Panels& shape, size_t count) {
    shape_ = shape;
    count_ = count;
    panels_ = arena.take(count, whole_lines(shape.floats() * sizeof(float)) / sizeof(float));
    biases_ = arena.take(count, shape.padded_features());
  }

  void fill(const Kernels& kernels, const float* weights, const float* bias) const {
    const size_t features = shape_.features;
    const size_t depth = shape_.depth;
    const size_t width = shape_.width;
    const size_t group = shape_.group;
    for (size_t i = 0; i < count_; ++i) {
      kernels.pack(
          view(Rows<const float>{weights + (i * features * depth), depth}, depth, features),
          shape_.width, shape_.group,
          View<4>(panels_[i], {{{group, 1},
                                {width, group},
                                {depth / group, group * width},
                                {divide_up(features, width), depth * width}}}));
      if (bias != nullptr) std::copy_n(bias + (i * features), features, biases_[i]);
    }
  }

  [[nodiscard]] const float* panels(size_t head) const { return panels_[count_ > 1 ? head : 0]; }
  [[nodiscard]] const float* bias(size_t head) const { return biases_[count_ > 1 ? head : 0]; }

 private:
  Panels shape_{};
  size_t count_ = 0;
  Rows<float> panels_;
  Rows<float> biases_;
};

class FusedEngine final : public Engine {
 public:
  // `general` takes the calls that the kernels were not made for. It may be null if none will come.
  FusedEngine(const Kernels& kernels, const ExternalForm& form, std::unique_ptr<Engine> general)
      : kernels_(&kernels),
        form_(form),
        chunk_(kernels.plan.chunk),
        padded_slots_(kernels.plan.padded_slots()),
        share_floats_(size_t{1} * kernels.plan.share_stride() * kernels.plan.share_rows()),
        spare_floats_(size_t{FusedPlan::kSpareRows} * kernels.plan.share_stride()),
        scratch_floats_(kernels.plan.scratch_floats()),
        scaled_floats_(kernels.plan.scales_values ? round_up(kernels.plan.values().floats(), 16)
                                                  : 0),
        general_(std::move(general)) {}

  static bool fits(const FusedPlan& plan, const Form& form, const extattn_weights* weights) {
    if (!form.external || form.self || form.adds_residual) return false;
    const ExternalForm& ea = *form.external;
    return weights != nullptr && weights->gate_weight == nullptr && follows(ea.steps, plan.norm) &&
           (ea.heads == 1 || !ea.is_full()) && std::cmp_equal(ea.heads, plan.heads) &&
           std::cmp_equal(ea.channels, plan.channels) && std::cmp_equal(ea.slots, plan.slots) &&
           std::cmp_equal(ea.out_channels, plan.out_channels);
  }

  Status keep(const extattn_weights& weights) {
    EXTATTN_TRY(allocate_for(memory_, [&](Arena& arena) {
      keys_.place(arena, kernels_->plan.keys(), form_.memories());
      values_.place(arena, kernels_->plan.values(), form_.memories());
    }));
    keys_.fill(*kernels_, weights.mk, weights.key_bias);
    values_.fill(*kernels_, weights.mv, weights.value_bias);
    return EXTATTN_OK;
  }

  [[nodiscard]] Status check_limits(const extattn_call& call) const override {
    return general_ ? general_->check_limits(call) : check_on_host(call);
  }

  [[nodiscard]] size_t workspace_bytes(const extattn_call& call, const Team& team) const override {
    if (!takes(call)) return general_->workspace_bytes(call, team);
    Arena arena;
    static_cast<void>(lay_out(arena, call, team));
    return arena.bytes();
  }

  Status run(const extattn_call& call, const float* residual, const Team& team) const override {
    if (!takes(call)) return general_->run(call, residual, team);
    Arena arena(call.workspace);
    const Job job = lay_out(arena, call, team);
    job.team.share(job.whole_samples, 1, [&](size_t worker, Range samples) {
      for (size_t sample = samples.begin; sample < samples.end; ++sample) {
        weigh(job, sample, {0, job.chunks}, worker, worker);
        read_out(job, sample, {0, job.chunks}, worker, worker);
      }
    });
    for (size_t sample = job.whole_samples; sample < call.batch; ++sample) {
      job.team.share(job.chunks, 1,
                     [&](size_t worker, Range chunks) { weigh(job, sample, chunks, 0, worker); });
      job.team.share(job.chunks, 1, [&](size_t worker, Range chunks) {
        read_out(job, sample, chunks, 0, worker);
      });
    }
    return EXTATTN_OK;
  }

 private:
  struct Job {
    const extattn_call* call;
    Team team;
    size_t whole_samples;  // each goes to one worker; all share the rest, one after another
    size_t chunks;
    Rows<float> shares;   // of each sample under way: [chunk, head, ...]
    Rows<float> sums;     // likewise: the peaks and then the totals, each [head, chunk, slot]
    Rows<float> scratch;  // for each worker, as are the next
    Rows<float> levels;
    Rows<float> scaled_values;
  };

  static bool follows(const Steps& steps, Norm norm) {
    if (steps.first == Steps::First::unit_rows) return norm == Norm::l2_softmax;
    if (steps.first == Steps::First::row_levels) return norm == Norm::slot_softmax_l1;
    if (!steps.has_column_step) return norm == Norm::slot_softmax;
    return steps.ends_with_rows ? norm == Norm::softmax_l1 && steps.row_eps > 0
                                : norm == Norm::softmax;
  }

  [[nodiscard]] bool takes(const extattn_call& call) const {
    const int tokens = kernels_->plan.tokens;
    return !general_ || (first_option_of(call) == nullptr &&
                         (tokens == 0 || std::cmp_equal(call.tokens, tokens)));
  }

  Job lay_out(Arena& arena, const extattn_call& call, const Team& team) const {
    const size_t work = saturating_multiply(
        call.tokens, form_.all_slots() * (form_.inputs() + form_.outputs() + 30));
    Job job{&call, team.for_work(saturating_multiply(call.batch, work)), call.batch,
            divide_up(call.tokens, chunk_)};
    const size_t workers = job.team.size();
    if (workers > 1 && team.for_work(work).size() > call.batch % workers)
      job.whole_samples -= call.batch % workers;
    const size_t samples = job.whole_samples > 0 ? workers : 1;
    const size_t blocks = job.chunks * form_.heads;
    job.shares = arena.take_for_each(
        samples, saturating_add(saturating_multiply(blocks, share_floats_), spare_floats_));
    job.sums = arena.take_for_each(samples, saturating_multiply(blocks, 2 * padded_slots_));
    job.scratch = arena.take_for_each(workers, scratch_floats_);
    job.levels = arena.take_for_each(workers, form_.heads * padded_slots_);
    job.scaled_values = arena.take_for_each(workers, form_.heads * scaled_floats_);
    return job;
  }

  // What one head keeps of a chunk between the passes.
  struct Block {
    std::int32_t tokens;
    const float* x;
    float* y;
    float* shares;
    float* peaks;
    float* totals;
  };

  [[nodiscard]] Block block(const Job& job, size_t sample, size_t chunk, size_t head,
                            size_t store) const {
    const extattn_call& call = *job.call;
    const size_t first = (sample * call.tokens) + (chunk * chunk_);
    const size_t channel = head * form_.inputs();
    float* const peaks = job.sums[store] + (((head * job.chunks) + chunk) * padded_slots_);
    return {static_cast<std::int32_t>(std::min(chunk_, call.tokens - (chunk * chunk_))),
            call.x + (first * form_.channels) + channel,
            call.y + (first * form_.out_channels) + channel,
            job.shares[store] + (((chunk * form_.heads) + head) * share_floats_),
            peaks,
            peaks + (form_.heads * job.chunks * padded_slots_)};
  }

  template <typename Kernel, typename... Arguments>
  void call(Kernel kernel, const Job& job, size_t worker, Arguments&&... arguments) const {
    const Steps& steps = form_.steps;
    kernel(job.scratch[worker], steps.column_floor, steps.row_floor, steps.row_eps,
           form_.gain(job.call->tokens), arguments...);
  }

  void weigh(const Job& job, size_t sample, Range chunks, size_t store, size_t worker) const {
    for (size_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      for (size_t head = 0; head < form_.heads; ++head) {
        const Block at = block(job, sample, chunk, head, store);
        Address x(at.x);
        Address keys(keys_.panels(head));
        Address bias(keys_.bias(head));
        if (kernels_->whole != nullptr) {
          call(kernels_->whole, job, worker, x, keys, bias, Address(values_.panels(head)),
               Address(values_.bias(head)), Address(at.y));
          continue;
        }
        call(kernels_->weigh, job, worker, at.tokens, x, keys, bias, Address(at.shares),
             Address(at.peaks), Address(at.totals));
      }
    }
  }

  void read_out(const Job& job, size_t sample, Range chunks, size_t store, size_t worker) const {
    if (kernels_->whole != nullptr) return;
    const Rows<float> levels{job.levels[worker], padded_slots_};
    const Rows<float> scaled{job.scaled_values[worker], scaled_floats_};
    for (size_t head = 0; kernels_->level != nullptr && head < form_.heads; ++head) {
      const Block first = block(job, sample, 0, head, store);
      call(kernels_->level, job, worker, static_cast<std::int32_t>(job.chunks),
           Address(first.peaks), Address(first.totals), Address(values_.panels(head)),
           Address(values_.bias(head)), Address(levels[head]), Address(scaled[head]));
    }
    for (size_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      for (size_t head = 0; head < form_.heads; ++head) {
        const Block at = block(job, sample, chunk, head, store);
        call(kernels_->read_out, job, worker, at.tokens, Address(at.shares), Address(at.peaks),
             Address(levels[head]),
             Address(scaled_floats_ > 0 ? scaled[head] : values_.panels(head)),
             Address(values_.bias(head)), Address(at.y));
      }
    }
  }

  const Kernels* kernels_;
  ExternalForm form_;
  size_t chunk_;
  size_t padded_slots_;
  size_t share_floats_;
  size_t spare_floats_;
  size_t scratch_floats_;
  size_t scaled_floats_;
  Memory keys_;
  Memory values_;
  Owned<std::byte> memory_;
  std::unique_ptr<Engine> general_;
};

// Puts an engine with these kernels in front of `engine`, if they were made for this form.
inline Status prefer(const Kernels& kernels, const Form& form, const extattn_weights* weights,
                     std::unique_ptr<Engine>& engine) {
  if (!form.external || !FusedEngine::fits(kernels.plan, form, weights)) return EXTATTN_OK;
  std::unique_ptr<FusedEngine> made;
  EXTATTN_TRY(make_new(made, kernels, *form.external, std::move(engine)));
  EXTATTN_TRY(made->keep(*weights));
  engine = std::move(made);
  return EXTATTN_OK;
}

}  // namespace extattn::runtime::fused
