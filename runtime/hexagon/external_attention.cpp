#include "runtime/hexagon/external_attention.h"

#include <algorithm>
#include <atomic>

#include "runtime/hexagon/logits.h"

namespace extattn::runtime::fixed {

Status ExternalAttention::init(const ExternalForm& form, const extattn_weights& weights) {
  form_ = form;
  memories_.reset(new (std::nothrow) Memory[form.memories()]);
  if (!memories_) return fail(EXTATTN_OUT_OF_MEMORY, "cannot allocate an operator");
  const size_t slots = form.memory_slots();
  for (size_t i = 0; i < form.memories(); ++i) {
    const auto own = [i](const float* all, size_t each) {
      return all != nullptr ? all + (i * each) : nullptr;
    };
    EXTATTN_TRY(memories_[i].keys.init("mk", own(weights.mk, slots * form.inputs()),
                                       own(weights.key_bias, slots), slots, form.inputs()));
    if (form.steps.first != Steps::First::unit_rows) memories_[i].keys.want_range(kLogitRange);
    EXTATTN_TRY(memories_[i].values.init("mv", own(weights.mv, form.outputs() * slots),
                                         own(weights.value_bias, form.outputs()), form.outputs(),
                                         slots));
  }
  if (weights.gate_weight == nullptr) return EXTATTN_OK;
  gate_bias_ = weights.gate_bias != nullptr ? *weights.gate_bias : 0;
  return gate_.init("gate_weight", weights.gate_weight, nullptr, 1, form.channels);
}

ExternalAttention::Scratch ExternalAttention::take_scratch(Arena& arena, size_t tokens,
                                                           Widths& widths) const {
  const size_t slots = form_.memory_slots();
  widths.columns =
      std::max({widths.columns, form_.inputs(), form_.outputs(), slots, gate_.inputs()});
  return {take_matrix(arena, tokens, slots),
          take_values(arena, divide_up(tokens, kChunkTokens), slots)};
}

size_t ExternalAttention::choose_slots(const Source& x, const Job& job,
                                       const Scratch& scratch) const {
  if (!gate_bias_) return form_.slots;
  const Matrix& products = scratch.scores;
  job.for_each_chunk([&](Range chunk, const WorkerScratch& own) {
    x.project(gate_, Operands::wide, chunk, {0, form_.channels}, products.from(chunk.begin), own);
  });
  std::int32_t chosen = 1;
  job.units->with_one([&] {
    extattn_fixed_gate(view(products.values, 1, job.tokens), view(products.ranges, job.tokens),
                       gate_bias_.value_or(0), static_cast<std::int32_t>(form_.slots),
                       view(&chosen, 1));
  });
  return static_cast<size_t>(chosen);
}

void ExternalAttention::weigh(const Matrix& scores, size_t rows, size_t used) const {
  using enum Steps::First;
  const Steps::First first = form_.steps.first;
  if (first != unit_rows) to_logits(scores, rows, form_.memory_slots());
  Range{0, form_.memory_slots()}.in_steps(form_.slots, [&](Range head) {
    const Values own = scores.values.from(0, head.begin);
    if (first == row_softmax) row_log_softmax(own, rows, used);
    if (first == unit_rows) {
      auto matrix = view(own, used, rows);
      extattn_fixed_unit_rows(matrix, view(scores.ranges, rows), matrix);
    }
    if (used == head.size()) return;
    for (size_t row = 0; row < rows; ++row)
      std::fill(own[row] + used, own[row] + head.size(), kNoFixedLogit);
  });
}

// The floor must count once, so it joins the last sum.
void ExternalAttention::find_logsumexp(Values logits, size_t rows, bool are_all,
                                       std::int32_t* logsumexp) const {
  if (!form_.steps.has_column_step) return;
  const size_t slots = form_.memory_slots();
  extattn_fixed_column_logsumexp(view(logits, slots, rows),
                                 are_all ? fixed_floor(form_.steps.column_floor) : kNoFixedFloor,
                                 view(logsumexp, slots));
}

void ExternalAttention::run(const Source& x, Sink& y, size_t used, const Job& job,
                            const Scratch& scratch) const {
  const Steps& steps = form_.steps;
  const size_t slots = form_.memory_slots();
  const std::int32_t* const logsumexp = steps.has_column_step ? scratch.logsumexp.data : zeros();
  const Operands for_keys =
      operands_for(std::min({form_.inputs(), form_.outputs(), used, job.tokens}));
  for (size_t head = 0; head < (form_.is_full() ? 1 : form_.heads); ++head) {
    const Memory& memory = memories_[head % form_.memories()];
    const size_t channel = head * form_.inputs();
    // Bytes could not tell nearly equal weights apart beside an unused slot's zero, nor beside what
    // outliers give to every token.
    std::atomic<Operands> for_values = used < form_.slots ? Operands::wide : for_keys;
    job.for_each_chunk([&](Range chunk, const WorkerScratch& own) {
      const Matrix scores = scratch.scores.from(chunk.begin);
      const Range inputs{channel, channel + form_.inputs()};
      if (x.project(memory.keys, for_keys, chunk, inputs, scores, own) == Operands::wide)
        for_values = Operands::wide;
      weigh(scores, chunk.size(), used);
      find_logsumexp(scores.values, chunk.size(), chunk.size() == job.tokens,
                     scratch.logsumexp[chunk.begin / kChunkTokens]);
    });
    // A tree, since a running logsumexp would stop moving after some thousands of chunks.
    for (size_t count = divide_up(job.tokens, kChunkTokens); count > 1;
         count = divide_up(count, kChunkTokens)) {
      Range{0, count}.in_steps(kChunkTokens, [&](Range group) {
        job.units->with_one([&] {
          find_logsumexp(scratch.logsumexp.from(group.begin), group.size(), group.size() == count,
                         scratch.logsumexp[group.begin / kChunkTokens]);
        });
      });
    }
    job.for_each_chunk([&](Range chunk, const WorkerScratch& own) {
      const Values logits = scratch.scores.values.from(chunk.begin);
      LastSteps last{logsumexp, steps.ends_with_rows, fixed_floor(steps.row_floor),
                     form_.gain(job.tokens)};
      // Full heads share a row, and each has a softmax of its own.
      if (steps.ends_with_rows && used < slots) {
        for (size_t slot = 0; slot < slots; slot += form_.slots)
          row_log_softmax(logits.from(0, slot), chunk.size(), used, logsumexp + slot,
                          last.row_floor);
        last = {.ends_with_rows = false, .gain = last.gain};
      }
      read_out(logits, chunk.size(), last, memory.values, for_values, own);
      y.put(own.spare, chunk, {channel, channel + form_.outputs()}, own);
    });
  }
}

}  // namespace extattn::runtime::fixed
