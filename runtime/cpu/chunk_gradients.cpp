#include "runtime/cpu/chunk_gradients.h"

#include <algorithm>

namespace extattn::runtime {
namespace {

float* of_memory(Rows<float> sums, size_t memory) {
  return sums.data != nullptr ? sums[memory] : nullptr;
}

}  // namespace

ChunkGradients::ChunkGradients(const Cpu& cpu, const ExternalForm& form)
    : cpu_(cpu),
      form_(form),
      shape_(*cpu.target, form),
      padded_slots_(round_up(form.slots, cpu.target->lanes)),
      scorer_(cpu, form, true),
      to_attention_(cpu, form.memory_slots(), form.outputs(), form.memories(), false),
      to_x_(cpu, form.inputs(), form.memory_slots(), form.memories(), {}) {}

void ChunkGradients::place(Arena& arena) {
  scorer_.place(arena);
  to_attention_.place(arena);
  to_x_.place(arena);
}

void ChunkGradients::fill(const extattn_weights& weights, const extattn_gradients& wanted) {
  needs_second_pass_ = wanted.x != nullptr || wanted.mk != nullptr || wanted.key_bias != nullptr;
  scorer_.fill(weights);
  if (needs_second_pass_) to_attention_.fill_transposed(weights.mv);
  if (wanted.x != nullptr) to_x_.fill({{weights.mk, form_.inputs()}, true}, nullptr);
}

ChunkGradients::Room ChunkGradients::take_room(Arena& arena) const {
  const size_t tokens = shape_.most_tokens();
  const PowerOfTwo lanes = cpu_.target->lanes;
  return {shape_.take_room(arena, std::max(form_.inputs(), form_.outputs())),
          arena.take(tokens, std::max(form_.channels, form_.out_channels)).data,
          arena.take(tokens, form_.channels).data,
          arena.take(tokens / lanes, form_.memory_slots() * lanes),
          {cpu_, form_.memory_slots(), form_.inputs(), tokens, arena},
          {cpu_, form_.memory_slots(), form_.outputs(), tokens, arena}};
}

// A masked token may hold NaN, which no weight of zero would keep out of a sum.
Tokens<const float> ChunkGradients::read_live(const TokenArray& array, const GradientChunk& chunk,
                                              float* staging) const {
  if (!chunk.has_holes) return array.as_floats(chunk.tokens, staging);
  const Tokens<float> staged = array.staged(chunk.tokens, staging);
  array.read(chunk.tokens, staged);
  if (staged.channels_first) {
    const Lanes<float> all{staging, staged.rows.stride, cpu_.target->lanes};
    copy_lanes(*cpu_.target, {all.data, all.row_stride, all.vector_stride}, all, array.channels(),
               chunk.tokens, chunk.live);
    return staged;
  }
  for (size_t token = 0; token < chunk.tokens; ++token) {
    if (chunk.live[token] == 0) std::fill_n(staged.rows[token], array.channels(), 0.0F);
  }
  return staged;
}

Scores ChunkGradients::block_of(size_t product, float* all, const GradientChunk& chunk) const {
  return Scores::of(form_, cpu_.target->lanes, product, all, chunk.tokens, 0, chunk.live);
}

Ahead ChunkGradients::ahead_of(const TokenArray& array, Range channels, Block kept,
                               const GradientChunk& chunk) const {
  Ahead ahead = array.share_of_next(chunk.tokens, channels);
  ahead.also = kept.data + (chunk.tokens * form_.all_slots());
  return ahead;
}

template <typename Kernel, typename... More>
void ChunkGradients::call_step(Kernel kernel, const GradientChunk& chunk, size_t product,
                               size_t head, const More&... more) const {
  const Scores scores = block_of(product, chunk.scores, chunk);
  const size_t offset = (head - scores.heads.begin) * form_.slots * cpu_.target->lanes;
  const Steps& steps = form_.steps;
  call_kernel(kernel, form_.slots, scores.vectors, scores.block.data + offset, scores.block.stride,
              chunk.live, chunk.sample_lanes, steps.first, steps.has_column_step,
              steps.column_floor, chunk.column_logsumexp + (head * form_.slots), more...);
}

void ChunkGradients::score(const GradientChunk& chunk, const Room& room) const {
  ChunkInput x(*cpu_.target, read_live(chunk.x, chunk, room.staged_input), chunk.tokens,
               form_.channels, chunk.live, room.chunk.inputs);
  for (size_t product = 0; product < form_.products(); ++product) {
    const Block scores = block_of(product, chunk.scores, chunk).block;
    const Ahead ahead = ahead_of(chunk.x, channels_of(product, form_.inputs()), scores, chunk);
    if (chunk.sample_lanes > 0) {
      scorer_.score_short_samples(product, x, chunk.sample_lanes, scores, room.chunk, ahead);
    } else {
      scorer_.score(product, form_.memory_slots(), x, chunk.limits, scores, room.chunk, ahead);
    }
  }
}

void ChunkGradients::first_pass(const GradientChunk& chunk, const WeightSums& sums,
                                const Room& room) const {
  const Target& target = *cpu_.target;
  const auto kernel = chunk.sample_lanes > 0 ? target.last_step_gradient_of_short_samples
                                             : target.last_step_gradient;
  score(chunk, room);
  ChunkInput of_y(target, read_live(chunk.of_y, chunk, room.staged_input), chunk.tokens,
                  form_.out_channels, chunk.live, room.chunk.outputs);
  for (size_t product = 0; product < form_.products(); ++product) {
    const Range channels = channels_of(product, form_.outputs());
    const size_t memory = form_.memory_of(product);
    const Scores gradient = block_of(product, chunk.of_logits, chunk);
    const Ahead ahead = ahead_of(chunk.of_y, channels, gradient.block, chunk);
    if (needs_second_pass_) {
      to_attention_.to_block(memory, form_.memory_slots(), of_y, channels.begin, {}, gradient.block,
                             room.chunk.product, ahead);
    } else {
      std::fill(gradient.block.data, gradient.block[gradient.vectors], 0.0F);
    }
    for (size_t head = gradient.heads.begin; head < gradient.heads.end; ++head) {
      const size_t offset = (head - gradient.heads.begin) * form_.slots * target.lanes;
      const Block own = gradient.block.from(0, offset);
      const Block attention = room.attention.from(0, offset);
      chunk.dropout->apply(own, form_.slots, gradient.vectors, head * form_.slots);
      call_step(kernel, chunk, product, head, own.data, form_.steps.ends_with_rows,
                form_.steps.row_floor, chunk.gains, attention.data, attention.data, own.data,
                chunk.column_sums + (head * padded_slots_));
      chunk.dropout->apply(attention, form_.slots, gradient.vectors, head * form_.slots);
    }
    room.values.add(room.attention, of_y.array().from(0, channels.begin), chunk.tokens,
                    {of_memory(sums.mv, memory), nullptr, of_memory(sums.value_bias, memory)},
                    needs_second_pass_ ? Ahead{} : ahead);
  }
}

void ChunkGradients::second_pass(const GradientChunk& chunk, const WeightSums& sums,
                                 const Room& room) const {
  const Target& target = *cpu_.target;
  const auto kernel = chunk.sample_lanes > 0 ? target.first_step_gradient_of_short_samples
                                             : target.first_step_gradient;
  const bool has_steps = form_.steps.has_column_step || form_.steps.first != Steps::First::none;
  const Tokens<const float> x = sums.mk.data != nullptr
                                    ? read_live(chunk.x, chunk, room.staged_input)
                                    : Tokens<const float>{{room.staged_input}};
  const ChunkOutput of_x{&target,          chunk.of_x.place_for(chunk.tokens, room.staged_output),
                         chunk.tokens,     form_.channels,
                         chunk.live,       false,
                         room.chunk.inputs};
  for (size_t product = 0; product < form_.products(); ++product) {
    const Range channels = channels_of(product, form_.inputs());
    const size_t memory = form_.memory_of(product);
    const Scores gradient = block_of(product, chunk.of_logits, chunk);
    for (size_t head = gradient.heads.begin; has_steps && head < gradient.heads.end; ++head) {
      float* const own =
          gradient.block.data + ((head - gradient.heads.begin) * form_.slots * target.lanes);
      call_step(kernel, chunk, product, head, own, chunk.column_sums + (head * padded_slots_), own,
                own);
    }
    room.keys.add(gradient.block, x.from(0, channels.begin), chunk.tokens,
                  {of_memory(sums.mk, memory), of_memory(sums.key_bias, memory), nullptr},
                  ahead_of(chunk.x, channels, block_of(product, chunk.scores, chunk).block, chunk));
    if (chunk.of_x.is_null()) continue;
    const Linear layer = to_x_.layer(memory);
    of_x.put(layer,
             layer.quantise(gradient.block, gradient.vectors, room.chunk.product.operand, nullptr),
             channels.begin, ahead_of(chunk.of_x, channels, gradient.block, chunk));
  }
  if (!chunk.of_x.is_null()) chunk.of_x.write(chunk.tokens, of_x.y);
}

}  // namespace extattn::runtime
