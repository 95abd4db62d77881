#include "runtime/cpu/external_attention.h"

#include <algorithm>

#include "runtime/common/view.h"

namespace extattn::runtime {
namespace {

// Narrow heads are moved in and out of the lanes together, in panels of about this many channels.
constexpr size_t kPanelChannels = 256;

size_t panel_channels(size_t of_a_product, size_t of_all) {
  return std::min(round_up(kPanelChannels, of_a_product), of_all);
}

void mark_live(const Sample& sample, Range chunk, size_t slots, LiveLanes& live) {
  const auto used = static_cast<std::int32_t>(slots);
  std::fill_n(live.begin(), chunk.size(), used);
  std::fill(&live[chunk.size() - 1] + 1, live.data() + round_up(chunk.size(), kTokenGroup), 0);
  if (sample.holes.mask == nullptr) return;
  const std::uint8_t* const mask = sample.holes.mask + chunk.begin;
  for (size_t i = 0; i < chunk.size(); ++i) live[i] = mask[i] != 0 ? used : 0;
}

// One product's share of what follows a chunk in memory: the next chunk, or else the next sample.
// `array` starts at the chunk.
Ahead share_of_next(Tokens<const float> array, size_t tokens, size_t all_channels, Range channels) {
  const auto& [rows, channels_first] = array;
  if (channels_first && rows.stride > tokens)
    return {rows[channels.begin] + tokens, tokens, channels.size(), rows.stride};
  return {rows[channels_first ? all_channels : tokens] + (channels.begin * tokens),
          channels.size() * tokens};
}

}  // namespace

ExternalAttention::ExternalAttention(const Cpu& cpu, const Form& form)
    : cpu_(cpu),
      form_(form.external.value_or(ExternalForm{})),
      keys_(cpu, form_.memory_slots(), form_.inputs(), form_.memories(), !form.adds_residual),
      // Without a column step all tokens may have the same peak, whose rounding would hide the
      // rest.
      values_(cpu, form_.outputs(), form_.memory_slots(), form_.memories(),
              {.keeps_floats = true, .may_pair = form_.steps.has_column_step}),
      panel_inputs_(panel_channels(form_.inputs(), form_.channels)),
      panel_outputs_(panel_channels(form_.outputs(), form_.out_channels)),
      most_chunk_tokens_(cpu.target->chunk_tokens != 0
                             ? cpu.target->chunk_tokens
                             : extattn::most_chunk_tokens(form_.inputs(), form_.memory_slots(),
                                                          cpu.target->lanes)) {
  Arena room;
  static_cast<void>(take_room(room));
  room_bytes_ = room.bytes();
  Arena fewer;
  static_cast<void>(values_.with_fewer_inputs(form_.slots, form_.slots, fewer));
  active_values_bytes_ = fewer.bytes();
}

void ExternalAttention::place(Arena& arena) {
  keys_.place(arena);
  values_.place(arena);
}

void ExternalAttention::fill(const extattn_weights& weights) {
  gate_weight_ = weights.gate_weight;
  gate_bias_ = weights.gate_bias;
  keys_.fill(weights.mk, weights.key_bias);
  values_.fill({weights.mv, form_.memory_slots()}, weights.value_bias);
}

// The two passes use the panel in turn. A kernel may read on to a vector's worth of rows.
ExternalAttention::Room ExternalAttention::take_room(Arena& arena) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  float* const panel =
      arena.take(std::max(panel_inputs_, panel_outputs_) + lanes, most_chunk_tokens_).data;
  return {{panel, panel_inputs_ * lanes},
          {panel, panel_outputs_ * lanes},
          {Operand::take(arena, most_chunk_tokens_, std::max(form_.inputs(), form_.memory_slots()),
                         lanes),
           arena.take(form_.memory_slots() + lanes, lanes).data}};
}

ExternalAttention::Room ExternalAttention::room_of(const Scratch& scratch, size_t worker) const {
  Arena arena(scratch.rooms[worker]);
  return take_room(arena);
}

ExternalAttention::Scratch ExternalAttention::take_scratch(Arena& arena, size_t tokens,
                                                           size_t workers, CallTraits call) const {
  const size_t chunks = round_up(divide_up(tokens, most_chunk_tokens_), 2);
  return {{arena, form_, cpu_.target->lanes, most_chunk_tokens_, tokens, chunks, workers,
           call.may_borrow_y},
          Normaliser::take_scratch(arena, *cpu_.target, form_, chunks, workers),
          arena.take_for_each<std::byte>(workers, room_bytes_),
          arena.take(products(), cpu_.target->lanes),
          arena.take(keys_.has_guard() ? cpu_.target->lanes : 0, form_.channels),
          Arena(arena.take<std::byte>(1, active_values_bytes_).data)};
}

size_t ExternalAttention::choose_slots(const Sample& sample) const {
  auto chosen =
      static_cast<std::int32_t>(sample.active_slots > 0 ? sample.active_slots : form_.slots);
  double total = 0;
  // A run of live tokens at a time. Even an empty sample has one.
  for (size_t first = 0; asks_the_gate(sample) && first <= sample.tokens;) {
    size_t end = sample.holes.mask == nullptr ? sample.tokens : first;
    while (end < sample.tokens && sample.is_live(end)) ++end;
    const auto [x, channels_first] = sample.x.from(first);
    (channels_first ? cpu_.target->gate_channels_first : cpu_.target->gate)(
        channels_first ? view(x, end - first, form_.channels)
                       : view(x, form_.channels, end - first),
        view(gate_weight_, form_.channels), total, static_cast<std::int32_t>(sample.live_tokens()),
        gate_bias_ != nullptr ? *gate_bias_ : 0.0F, static_cast<std::int32_t>(form_.slots),
        view(&total, 1), view(&chosen, 1));
    for (first = end + 1; first < sample.tokens && !sample.is_live(first);) ++first;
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
          sample.tokens > 0 && keys_.repays_limit(divide_up(sample.tokens, cpu_.target->lanes)),
          chunk_tokens(sample.tokens, most_chunk_tokens_)};
}

void ExternalAttention::set_limits(const Probe& probe, Rows<const float> rows,
                                   const Passes& passes) const {
  if (!passes.has_limits) return;
  ChunkInput tokens(*cpu_.target, {rows}, probe.count, form_.channels, nullptr,
                    room_of(*passes.scratch, 0).inputs);
  for (size_t product = 0; product < products(); ++product) {
    float* const limits = passes.scratch->limits[product];
    keys_.find_limits(memory_of(product), tokens.block(product * form_.inputs()), 1, probe.count,
                      limits);
    std::fill_n(limits, cpu_.target->lanes, limits[0]);
  }
}

void ExternalAttention::probe(const Passes& passes) const {
  const Sample& sample = *passes.sample;
  const auto& [x, channels_first] = sample.x;
  const Probe probe(sample.live_tokens(), cpu_.target->lanes, channels_first ? 1 : x.stride);
  if (!channels_first && sample.holes.mask == nullptr) {
    set_limits(probe, probe.rows_of(x), passes);
    return;
  }
  const Rows<float> rows = passes.scratch->probe;
  std::array<size_t, kTokenGroup> offsets{};
  for (size_t i = 0; i < probe.count; ++i) {
    const std::uint32_t* const places = sample.holes.places;
    const size_t token = places != nullptr ? places[probe.token(i)] - places[0] : probe.token(i);
    offsets[i] = token * (channels_first ? 1 : x.stride);
  }
  for (size_t channel = 0; channel < form_.channels; ++channel) {
    const float* const from = sample.x.from(0, channel).rows.data;
    for (size_t i = 0; i < probe.count; ++i) rows[i][channel] = from[offsets[i]];
  }
  set_limits(probe, rows, passes);
}

Scores ExternalAttention::scores_of(size_t product, float* all, size_t tokens, size_t chunk,
                                    const std::int32_t* live) const {
  const size_t vectors = divide_up(tokens, cpu_.target->lanes);
  const Block block{all, form_.memory_slots() * cpu_.target->lanes};
  return {block.from(product * vectors), vectors,
          form_.is_full() ? Range{0, form_.heads} : Range{product, product + 1}, chunk, live};
}

void ExternalAttention::weigh(Tokens<const float> x, Range chunk, size_t worker,
                              const Passes& passes) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const size_t slots = passes.normaliser.slots();
  const size_t inputs = form_.inputs();
  const Room room = room_of(*passes.scratch, worker);
  LiveLanes live;
  mark_live(*passes.sample, chunk, slots, live);
  ChunkInput input(*cpu_.target, x, chunk.size(), form_.channels, live.data(), room.inputs);
  const ScoreStore& store = passes.scratch->scores;
  const size_t index = chunk.begin / passes.chunk_tokens;
  float* const all = store.place_of(chunk, index, passes.sample->y.rows);
  const float* const next =
      store.place_of({chunk.end, chunk.end}, index + 1, passes.sample->y.rows);
  for (size_t product = 0; product < products(); ++product) {
    const Scores scores = scores_of(product, all, chunk.size(), index, live.data());
    const size_t channel = product * inputs;
    Ahead ahead = share_of_next(x, chunk.size(), form_.channels, {channel, channel + inputs});
    ahead.also = next + (scores.block.data - all);
    const float* const limits = passes.scratch->limits[product];
    keys_.to_block(memory_of(product), ((scores.heads.size() - 1) * form_.slots) + slots, input,
                   channel, {passes.has_limits && limits[0] > 0 ? limits : nullptr, 0},
                   scores.block, room.keys, ahead);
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

void ExternalAttention::write(const Linear& values, const Operand& weights, size_t product,
                              const Sample& sample, Range chunk, const std::int32_t* live,
                              Block panel) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const size_t tokens = chunk.size();
  const size_t vectors = divide_up(tokens, lanes);
  const size_t outputs = form_.outputs();
  const size_t channel = product * outputs;
  const Linear layer = values.layer(memory_of(product));
  const Rows<float> y = sample.y.from(chunk.begin, channel).rows;
  // Fetched, so that writing it need not wait.
  const Ahead ahead = share_of_next({sample.y.from(chunk.begin).rows, sample.y.channels_first},
                                    tokens, form_.out_channels, {channel, channel + outputs});
  if (sample.y.channels_first) {
    const Lanes<float> to{y.data, y.stride, lanes};
    if (tokens % lanes == 0 && sample.holes.mask == nullptr) {
      layer.to_block(weights, vectors, to, ahead);
      return;
    }
    layer.to_block(weights, vectors, {panel.data, lanes, panel.stride}, ahead);
    copy_lanes(*cpu_.target, {panel.data, lanes, panel.stride}, to, outputs, tokens, live);
    return;
  }
  if (sample.residual != nullptr || !turns_results(outputs, lanes)) {
    layer.to_rows(weights, tokens, sample.destination().from(chunk.begin, channel), ahead);
    return;
  }
  const size_t in_panel = channel % (panel.stride / lanes);
  layer.to_block(weights, vectors, {panel.data + (in_panel * lanes), lanes, panel.stride}, ahead);
  if ((in_panel + outputs) * lanes == panel.stride || product + 1 == products())
    scatter(*cpu_.target, panel, in_panel + outputs, tokens, {y.data - in_panel, y.stride});
}

void ExternalAttention::read_out(Range part, size_t worker, const Passes& passes) const {
  const Sample& sample = *passes.sample;
  const Room room = room_of(*passes.scratch, worker);
  passes.normaliser.find_logsumexp(divide_up(sample.tokens, passes.chunk_tokens), worker);
  part.in_steps(passes.chunk_tokens, [&](Range chunk) {
    const size_t index = chunk.begin / passes.chunk_tokens;
    LiveLanes live;
    mark_live(sample, chunk, passes.normaliser.slots(), live);
    float* const all = passes.scratch->scores.take_back(chunk, index, sample.y.rows, worker);
    const Rows<float> attention{sample.attention, form_.all_slots()};
    for (size_t product = 0; product < products(); ++product) {
      const Operand weights = passes.normaliser.finish(
          scores_of(product, all, chunk.size(), index, live.data()), passes.values, worker,
          room.keys.operand, attention.data != nullptr ? attention.from(chunk.begin) : attention,
          chunk.size());
      write(passes.values, weights, product, sample, chunk, live.data(), room.outputs);
    }
  });
}

void ExternalAttention::run(const Sample& sample, const Scratch& scratch, const Team& team) const {
  const Passes passes = start(sample, choose_slots(sample), scratch);
  if (passes.has_limits) probe(passes);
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
  const Room room = room_of(scratch, 0);
  const Normaliser normaliser(cpu_, form_, scratch.normaliser, form_.slots, samples.tokens);
  const Linear values = samples.are_uneven ? values_.plain() : values_;
  const Range tokens{0, chunk.tokens};
  float* const all = scratch.scores.place_of(tokens, 0, {});
  ChunkInput input(*cpu_.target, chunk.x, chunk.tokens, form_.channels, samples.live, room.inputs);
  for (size_t product = 0; product < products(); ++product) {
    const size_t channel = product * form_.inputs();
    std::array<float, std::tuple_size_v<LiveLanes>> limits;
    const bool has_limits = keys_.repays_limit(1);
    if (has_limits) {
      keys_.find_limits(memory_of(product), input.block(channel), input.vectors(),
                        samples.sample_lanes, limits.data());
    }
    keys_.to_block(
        memory_of(product), form_.memory_slots(), input, channel,
        {has_limits ? limits.data() : nullptr, cpu_.target->lanes},
        scores_of(product, all, chunk.tokens, 0, samples.live).block, room.keys,
        share_of_next(chunk.x, chunk.tokens, form_.channels, {channel, channel + form_.inputs()}));
  }
  for (size_t product = 0; product < products(); ++product) {
    const Operand weights = normaliser.finish_short_samples(
        scores_of(product, all, chunk.tokens, 0, samples.live), samples.sample_lanes, values,
        room.keys.operand, {chunk.attention, form_.all_slots()}, chunk.tokens);
    write(values, weights, product, chunk, tokens, samples.live, room.outputs);
  }
}

}  // namespace extattn::runtime
