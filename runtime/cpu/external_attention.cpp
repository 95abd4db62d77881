#include "runtime/cpu/external_attention.h"

#include <algorithm>

#include "runtime/common/view.h"

namespace extattn::runtime {

ExternalAttention::ExternalAttention(const Cpu& cpu, const Form& form)
    : cpu_(cpu),
      form_(form.external.value_or(ExternalForm{})),
      scorer_(cpu, form_, !form.adds_residual),
      // Without a column step all tokens may have the same peak, whose rounding would hide the
      // rest.
      values_(cpu, form_.outputs(), form_.memory_slots(), form_.memories(),
              {.keeps_floats = true, .may_pair = form_.steps.has_column_step}),
      shape_(*cpu.target, form_) {
  Arena room;
  static_cast<void>(shape_.take_room(room, form_.inputs()));
  room_bytes_ = room.bytes();
  Arena fewer;
  static_cast<void>(values_.with_fewer_inputs(form_.slots, form_.slots, fewer));
  active_values_bytes_ = fewer.bytes();
}

void ExternalAttention::place(Arena& arena) {
  scorer_.place(arena);
  values_.place(arena);
}

void ExternalAttention::fill(const extattn_weights& weights) {
  gate_weight_ = weights.gate_weight;
  gate_bias_ = weights.gate_bias;
  scorer_.fill(weights);
  values_.fill({{weights.mv, form_.memory_slots()}}, weights.value_bias);
}

ChunkRoom ExternalAttention::room_of(const Scratch& scratch, size_t worker) const {
  Arena arena(scratch.rooms[worker]);
  return shape_.take_room(arena, form_.inputs());
}

ExternalAttention::Scratch ExternalAttention::take_scratch(Arena& arena, size_t tokens,
                                                           size_t workers, CallTraits call) const {
  const size_t chunks = shape_.most_chunks(tokens);
  return {{arena, form_, cpu_.target->lanes, shape_.most_tokens(), tokens, chunks, workers,
           call.may_borrow_y},
          Normaliser::take_scratch(arena, *cpu_.target, form_, chunks, workers),
          arena.take_for_each<std::byte>(workers, room_bytes_),
          arena.take_for_each(call.stages ? workers : 0,
                              shape_.most_tokens() * std::max(form_.channels, form_.out_channels)),
          scorer_.take_limits(arena),
          Arena(arena.take<std::byte>(1, active_values_bytes_).data)};
}

size_t ExternalAttention::choose_slots(const Sample& sample, const Scratch& scratch) const {
  auto chosen =
      static_cast<std::int32_t>(sample.active_slots > 0 ? sample.active_slots : form_.slots);
  double total = 0;
  // A run of live tokens at a time. Even an empty sample has one.
  for (size_t first = 0; asks_the_gate(sample);) {
    const size_t last = std::min(first + shape_.most_tokens(), sample.tokens);
    size_t end = first;
    while (end < last && sample.is_live(end)) ++end;
    const auto [x, channels_first] =
        sample.x.from(first).as_floats(end - first, scratch.staging[0]);
    (channels_first ? cpu_.target->gate_channels_first : cpu_.target->gate)(
        channels_first ? view(x, end - first, form_.channels)
                       : view(x, form_.channels, end - first),
        view(gate_weight_, form_.channels), total, static_cast<std::int32_t>(sample.live_tokens()),
        gate_bias_ != nullptr ? *gate_bias_ : 0.0F, static_cast<std::int32_t>(form_.slots),
        view(&total, 1), view(&chosen, 1));
    for (first = end; first < sample.tokens && !sample.is_live(first);) ++first;
    if (first == sample.tokens) break;
  }
  if (sample.used_slots != nullptr) *sample.used_slots = chosen;
  return static_cast<size_t>(chosen);
}

ExternalAttention::Passes ExternalAttention::start(const Sample& sample, size_t slots,
                                                   const Scratch& scratch) const {
  Arena arena = scratch.active_values;
  return {&sample,
          &scratch,
          {cpu_, form_, scratch.normaliser, slots, sample.live_tokens()},
          slots < form_.slots ? values_.with_fewer_inputs(slots, form_.slots, arena) : values_,
          scorer_.needs_limits(sample.tokens),
          shape_.step(sample.tokens)};
}

void ExternalAttention::set_limits(const Probe& probe, Rows<const float> rows,
                                   const Passes& passes) const {
  if (passes.has_limits)
    scorer_.set_limits(probe, rows, room_of(*passes.scratch, 0).inputs, passes.scratch->limits);
}

Scores ExternalAttention::scores_of(size_t product, float* all, size_t tokens, size_t chunk,
                                    const std::int32_t* live) const {
  return Scores::of(form_, cpu_.target->lanes, product, all, tokens, chunk, live);
}

void ExternalAttention::weigh(const TokenArray& x, Range chunk, size_t worker,
                              const Passes& passes) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const Scratch& scratch = *passes.scratch;
  const size_t slots = passes.normaliser.slots();
  const ChunkRoom room = room_of(scratch, worker);
  LiveLanes live;
  mark_live(*passes.sample, chunk, slots, live);
  ChunkInput input(*cpu_.target, x.as_floats(chunk.size(), scratch.staging[worker]), chunk.size(),
                   form_.channels, live.data(), room.inputs);
  const Rows<float> y = passes.sample->y.rows();
  const size_t index = chunk.begin / passes.chunk_tokens;
  float* const all = scratch.scores.place_of(chunk, index, y);
  const float* const next = scratch.scores.place_of({chunk.end, chunk.end}, index + 1, y);
  for (size_t product = 0; product < form_.products(); ++product) {
    const Scores scores = scores_of(product, all, chunk.size(), index, live.data());
    Ahead ahead = x.share_of_next(chunk.size(), channels_of(product, form_.inputs()));
    ahead.also = next + (scores.block.data - all);
    scorer_.score(product, ((scores.heads.size() - 1) * form_.slots) + slots, input,
                  passes.has_limits ? &scratch.limits : nullptr, scores.block, room, ahead);
    // The slots in use move up to follow one another.
    for (size_t head = 1; slots < form_.slots && head < scores.heads.size(); ++head) {
      for (size_t vector = 0; vector < scores.vectors; ++vector) {
        const float* const own = scores.block[vector] + (head * form_.slots * lanes);
        std::copy(own, own + (slots * lanes), scores.block[vector] + (head * slots * lanes));
      }
    }
    passes.normaliser.weigh(scores);
  }
}

// Each product fetches its share of the next chunk of y, so that writing it need not wait.
template <typename WeightsOf>
void ExternalAttention::write(const Linear& values, const Sample& sample, Range chunk,
                              const std::int32_t* live, Block panel, float* staging,
                              const WeightsOf& weights_of) const {
  const TokenArray y = sample.y.from(chunk.begin);
  const ChunkOutput output{cpu_.target,  y.place_for(chunk.size(), staging),
                           chunk.size(), form_.out_channels,
                           live,         sample.holes.mask != nullptr,
                           panel,        sample.destination().from(chunk.begin).residual};
  for (size_t product = 0; product < form_.products(); ++product) {
    const Range channels = channels_of(product, form_.outputs());
    output.put(values.layer(form_.memory_of(product)), weights_of(product), channels.begin,
               y.share_of_next(chunk.size(), channels));
  }
  y.write(chunk.size(), output.y);
}

void ExternalAttention::read_out(Range part, size_t worker, const Passes& passes) const {
  const Sample& sample = *passes.sample;
  const Normaliser& normaliser = passes.normaliser;
  const ChunkRoom room = room_of(*passes.scratch, worker);
  normaliser.find_logsumexp(divide_up(sample.tokens, passes.chunk_tokens), worker,
                            part.begin == 0 ? sample.column_logsumexp : nullptr);
  part.in_steps(passes.chunk_tokens, [&](Range chunk) {
    const size_t index = chunk.begin / passes.chunk_tokens;
    LiveLanes live;
    mark_live(sample, chunk, normaliser.slots(), live);
    float* const all = passes.scratch->scores.take_back(chunk, index, sample.y.rows(), worker);
    const Dropout dropout(*cpu_.target, sample, chunk);
    const Rows<float> attention{sample.attention, form_.all_slots()};
    const Normaliser::Extras extras{
        &dropout, attention.data != nullptr ? attention.from(chunk.begin) : attention,
        chunk.size()};
    write(passes.values, sample, chunk, live.data(), room.outputs, passes.scratch->staging[worker],
          [&](size_t product) {
            return normaliser.finish(scores_of(product, all, chunk.size(), index, live.data()),
                                     passes.values, worker, room.product.operand, extras);
          });
  });
}

void ExternalAttention::run(const Sample& sample, const Scratch& scratch, const Team& team) const {
  const Passes passes = start(sample, choose_slots(sample, scratch), scratch);
  if (passes.has_limits) scorer_.set_limits(sample, room_of(scratch, 0).inputs, scratch.limits);
  const size_t step = passes.chunk_tokens;
  team.parallel_for(sample.tokens, step, [&](size_t worker, Range part) {
    if (team.size() > 1) passes.normaliser.claim({part.begin / step, divide_up(part.end, step)});
    part.in_steps(step,
                  [&](Range chunk) { weigh(sample.x.from(chunk.begin), chunk, worker, passes); });
  });
  team.parallel_for(sample.tokens, step,
                    [&](size_t worker, Range part) { read_out(part, worker, passes); });
}

// Uneven samples have no mean weight in common to take off, so they are read out in plain f32.
void ExternalAttention::run_short(const Sample& chunk, const ShortSamples& samples,
                                  const Scratch& scratch) const {
  const ChunkRoom room = room_of(scratch, 0);
  const Normaliser normaliser(cpu_, form_, scratch.normaliser, form_.slots, samples.tokens);
  const Linear values = samples.are_uneven ? values_.plain() : values_;
  const Range tokens{0, chunk.tokens};
  float* const all = scratch.scores.place_of(tokens, 0, {});
  ChunkInput input(*cpu_.target, chunk.x.floats(), chunk.tokens, form_.channels, samples.live,
                   room.inputs);
  for (size_t product = 0; product < form_.products(); ++product) {
    scorer_.score_short_samples(
        product, input, samples.sample_lanes,
        scores_of(product, all, chunk.tokens, 0, samples.live).block, room,
        chunk.x.share_of_next(chunk.tokens, channels_of(product, form_.inputs())));
  }
  const Dropout dropout(*cpu_.target, chunk, tokens);
  write(values, chunk, tokens, samples.live, room.outputs, nullptr, [&](size_t product) {
    return normaliser.finish_short_samples(
        scores_of(product, all, chunk.tokens, 0, samples.live), samples.sample_lanes, values,
        room.product.operand, {&dropout, {chunk.attention, form_.all_slots()}, chunk.tokens});
  });
}

}  // namespace extattn::runtime
