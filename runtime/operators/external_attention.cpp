#include "runtime/operators/external_attention.h"

#include <algorithm>
#include <cmath>

namespace extattn::runtime {

// The heads that one product serves.
struct ExternalAttention::Heads {
  Range heads;
  size_t memory;
  Range slots;     // of that memory
  size_t channel;  // the first of x and of y
};

template <typename Visit>
void ExternalAttention::for_each_product(size_t active_slots, const Visit& visit) const {
  if (form_.is_full() && active_slots == form_.slots) {
    visit(Heads{{0, form_.heads}, 0, {0, form_.all_slots()}, 0});
    return;
  }
  const size_t own_channels = form_.is_full() ? 0 : form_.inputs();
  for (size_t head = 0; head < form_.heads; ++head) {
    const size_t slot = form_.is_full() ? head * form_.slots : 0;
    visit(Heads{{head, head + 1},
                form_.memories() > 1 ? head : 0,
                {slot, slot + active_slots},
                head * own_channels});
  }
}

ExternalAttention::ExternalAttention(const Cpu& cpu, const Form& form)
    : cpu_(cpu),
      form_(form.external.value_or(ExternalForm{})),
      keys_(*cpu.target, cpu.precision, form_.memory_slots(), form_.inputs(), form_.memories()),
      // A network tames its own outliers, at no cost in speed.
      guard_(*cpu.target, keys_, !form.adds_residual),
      values_(*cpu.target, cpu.precision, form_.outputs(), form_.memory_slots(), form_.memories()) {
}

bool ExternalAttention::slots_fill_lanes() const {
  return form_.slots % cpu_.target->lanes == 0 && form_.slots > cpu_.target->lanes;
}

void ExternalAttention::place(Arena& arena, Layouts layouts) {
  keys_.place(arena, {layouts.tokens_first && slots_fill_lanes(), true});
  guard_.place(arena);
  values_.place(arena, {layouts.tokens_first, true, false, true});
}

void ExternalAttention::fill(const extattn_weights& weights) {
  weights_ = weights;
  keys_.fill(weights.mk, weights.key_bias);
  guard_.fill(keys_, weights.mk, weights.key_bias);
  values_.fill(weights.mv, weights.value_bias);
}

Linear ExternalAttention::active_values(extattn_precision precision, size_t slots) const {
  return {*cpu_.target, precision, form_.outputs(), slots,
          form_.is_full() ? form_.heads : form_.memories()};
}

bool ExternalAttention::may_scale_values(size_t tokens) const {
  return form_.is_full() && slots_fill_lanes() && !values_.is_narrow() &&
         tokens > 2 * form_.out_channels;
}

bool ExternalAttention::turns_results(const Sample& sample, const Normaliser& normaliser) const {
  return normaliser.tokens_in_lanes() && !sample.y.channels_first && sample.residual == nullptr &&
         !form_.is_full() && form_.outputs() < 2 * cpu_.target->lanes;
}

ExternalAttention::Scratch ExternalAttention::take_scratch(Arena& arena, size_t tokens,
                                                           size_t workers, Layouts layouts) const {
  const size_t narrowing =
      narrowing_floats(cpu_.precision, std::max(form_.inputs(), form_.memory_slots()));
  const Scratch scratch{
      ScoreStore::take_scratch(arena, form_, tokens, workers,
                               layouts.tokens_first && layouts.y_is_free),
      Normaliser::take_scratch(arena, *cpu_.target, form_, tokens, workers),
      // A tile may read on into one more row.
      arena.take_for_each(workers, (panel_channels(0).size() + 1) * kChunkTokens),
      arena.take_for_each(workers, narrowing),
      arena.take_for_each(workers, may_scale_values(tokens) ? values_.packed_words() : 0),
      arena.take(guard_.is_on() ? Probe::kMostTokens : 0, form_.channels),
      arena.take(1, form_.heads).data, arena};
  // Few slots get wider numbers, so there is room for any.
  for (int precision = EXTATTN_F32; precision <= cpu_.precision; ++precision) {
    active_values(static_cast<extattn_precision>(precision), form_.slots)
        .place(arena, {true, true});
  }
  return scratch;
}

size_t ExternalAttention::choose_slots(const Sample& sample) const {
  if (!asks_the_gate(sample)) return sample.active_slots > 0 ? sample.active_slots : form_.slots;
  const auto& [x, channels_first] = sample.x;
  std::int32_t chosen = 0;
  (channels_first ? cpu_.target->tokens_in_lanes : cpu_.target->tokens_in_rows)
      .gate(channels_first ? view(x, sample.tokens, form_.channels)
                           : view(x, form_.channels, sample.tokens),
            view(weights_.gate_weight, form_.channels),
            weights_.gate_bias != nullptr ? *weights_.gate_bias : 0.0F,
            static_cast<std::int32_t>(form_.slots), view(&chosen, 1));
  return static_cast<size_t>(chosen);
}

ExternalAttention::Passes ExternalAttention::start(const Sample& sample,
                                                   const Scratch& scratch) const {
  const size_t slots = choose_slots(sample);
  if (sample.used_slots != nullptr) *sample.used_slots = static_cast<std::int64_t>(slots);
  const bool tokens_in_lanes = sample.x.channels_first || sample.y.channels_first ||
                               slots < form_.slots || !slots_fill_lanes();
  const ScoreStore scores(form_, scratch.scores, sample.tokens, tokens_in_lanes,
                          sample.y.rows.data);
  Passes passes{scores,
                {*cpu_.target, form_, scratch.normaliser, sample.tokens, scores.chunks(), slots,
                 tokens_in_lanes},
                values_,
                &scratch};
  if (slots < form_.slots) {
    Arena arena = scratch.active_values;
    passes.values = active_values(cpu_.precision, slots);
    passes.values.place(arena, {!sample.y.channels_first, true, false, true});
    passes.values.fill({weights_.mv, form_.memory_slots(),
                        form_.is_full() ? form_.slots : form_.outputs() * form_.slots},
                       weights_.value_bias, form_.memories());
  }
  return passes;
}

Range ExternalAttention::panel_channels(size_t channel) const {
  const size_t width = round_up(kChunkTokens, form_.inputs());
  const size_t first = channel / width * width;
  return {first, std::min(first + width, form_.channels)};
}

// Rows of a channels-first x would do as they are, but they lie too far apart to stay in cache.
void ExternalAttention::put_in_lanes(Tokens<const float> x, size_t tokens, size_t channels,
                                     Rows<float> panel) const {
  if (x.channels_first) {
    cpu_.target->copy(view(x.rows, tokens, channels), view(panel, tokens, channels));
  } else {
    cpu_.target->pack(view(x.rows, channels, tokens), 1.0F,
                      view(panel, round_up(tokens, cpu_.target->lanes), channels));
  }
}

void ExternalAttention::set_limits(const Probe& probe, Rows<const float> rows,
                                   const Scratch& scratch) const {
  for (size_t part = 0; part < form_.channels / form_.inputs(); ++part) {
    scratch.limits[part] =
        guard_.limit(probe, rows.from(0, part * form_.inputs()), part % form_.memories());
  }
}

void ExternalAttention::score_rows(const Heads& each, Rows<const float> x, Rows<float> scores,
                                   size_t tokens, Ahead ahead, size_t worker,
                                   const Passes& passes) const {
  float* const sizes = passes.scratch->narrowing[worker];
  const Linear keys = keys_.layer(each.memory);
  const bool has_limit = guard_.is_on() && passes.tokens_of_each == 0;
  const float limit = has_limit ? passes.scratch->limits[each.channel / form_.inputs()] : INFINITY;
  if (limit > 0) keys.run({x}, {scores}, tokens, {sizes}, ahead);
  if (!guard_.is_on()) return;
  if (limit > 0) guard_.measure(keys, {scores}, tokens, sizes);
  if (has_limit) {
    guard_.mend(each.memory, limit, sizes, x, scores, tokens);
    return;
  }
  const Probe probe(passes.tokens_of_each);
  Range{0, tokens}.in_steps(passes.tokens_of_each, [&](Range own) {
    const Rows<const float> sample = x.from(own.begin);
    guard_.mend(each.memory, guard_.limit(probe, probe.rows_of({sample}), each.memory),
                sizes + own.begin, sample, scores.from(own.begin), own.size());
  });
}

// Here one token that needs f32 takes its whole chunk along.
void ExternalAttention::score_lanes(const Heads& each, const TileKernels& tile, Rows<const float> x,
                                    Rows<float> scores, size_t tokens, Ahead ahead, size_t worker,
                                    const Passes& passes) const {
  float* const sizes = passes.scratch->narrowing[worker];
  const size_t columns = round_up(tokens, cpu_.target->lanes);
  const Linear keys = keys_.layer(each.memory).for_outputs(each.slots);
  const float limit =
      guard_.is_on() ? passes.scratch->limits[each.channel / form_.inputs()] : INFINITY;
  if (limit > 0) keys.run_in_lanes(tile, x, {scores}, columns, {sizes}, ahead);
  if (!guard_.is_on()) return;
  if (limit > 0) guard_.measure(keys, {scores, true}, tokens, sizes);
  if (!OutlierGuard::any_past(limit, sizes, tokens)) return;
  const Linear wide = guard_.wide().layer(each.memory).for_outputs(each.slots);
  wide.run_in_lanes(wide.tile_for(columns), x, {scores}, columns, {}, ahead);
}

void ExternalAttention::weigh(Tokens<const float> x, const Chunk& chunk, size_t worker,
                              const Passes& passes) const {
  const Normaliser& normaliser = passes.normaliser;
  const size_t tokens = chunk.tokens.size();
  const size_t columns = round_up(tokens, cpu_.target->lanes);
  const Rows<float> panel{passes.scratch->panels[worker], kChunkTokens};
  Range in_panel{};
  const TileKernels* tile = nullptr;
  for_each_product(normaliser.slots(), [&](const Heads& each) {
    // Each product fetches its share of the next chunk. A row that is not aligned has a line more.
    const Ahead ahead =
        x.channels_first ? Ahead{x.from(tokens, each.channel).rows.data, x.rows.stride, tokens + 16}
                         : Ahead{x.rows[tokens] + (each.channel * tokens), tokens, tokens};
    const Rows<float> scores = normaliser.scores(chunk, each.heads.begin);
    const Linear keys = keys_.layer(each.memory).for_outputs(each.slots);
    if (!normaliser.tokens_in_lanes()) {
      score_rows(each, x.rows.from(0, each.channel), scores, tokens, ahead, worker, passes);
    } else if (!x.channels_first && keys.prefers_dot_products()) {
      keys.run_dot_products(x.rows.from(0, each.channel), scores, tokens);
    } else {
      if (tile == nullptr) tile = &keys.tile_for(columns);
      if (each.channel >= in_panel.end) {
        in_panel = panel_channels(each.channel);
        put_in_lanes(x.from(0, in_panel.begin), tokens, in_panel.size(), panel);
      }
      score_lanes(each, *tile, panel.from(each.channel - in_panel.begin), scores, tokens, ahead,
                  worker, passes);
    }
    for (size_t head = each.heads.begin; passes.normalises && head < each.heads.end; ++head)
      normaliser.weigh(chunk, head, worker);
  });
}

void ExternalAttention::read_out_chunk(const Sample& sample, const Chunk& chunk, size_t worker,
                                       const Passes& passes) const {
  const Normaliser& normaliser = passes.normaliser;
  const size_t tokens = chunk.tokens.size();
  const size_t columns = round_up(tokens, cpu_.target->lanes);
  const Narrowing narrowing{passes.scratch->narrowing[worker], normaliser.mean_weight()};
  const bool is_turned = turns_results(sample, normaliser);
  const TileKernels& tile =
      is_turned || sample.y.channels_first ? passes.values.tile_for(columns) : passes.values.tile();
  const Rows<float> panel{passes.scratch->panels[worker], kChunkTokens};
  Range in_panel{};

  for_each_product(normaliser.slots(), [&](const Heads& each) {
    for (size_t head = each.heads.begin; passes.normalises && head < each.heads.end; ++head) {
      normaliser.finish(chunk, head, worker);
      if (sample.attention != nullptr)
        normaliser.copy_out(chunk, head, {sample.attention, form_.all_slots()});
    }
    const Rows<const float> weights = normaliser.scores(chunk, each.heads.begin);
    const Linear values = passes.values.layer(form_.is_full() ? each.heads.begin : each.memory);
    const Tokens<float> y = sample.y.from(chunk.tokens.begin, each.channel);
    Destination to =
        sample.destination().from(0, static_cast<size_t>(y.rows.data - sample.y.rows.data));
    if (each.slots.begin > 0) to.residual = to.y.data;
    if (y.channels_first) {
      values.run_in_lanes(tile, weights, to, tokens, narrowing, {weights.data});
      return;
    }
    // Each product fetches its share of the next chunk's rows of y, so that writing them need not
    // wait.
    const size_t run = tokens * form_.outputs() / each.slots.size();
    const Ahead ahead{sample.y.rows[chunk.tokens.end] + (each.channel * tokens), run, run};
    if (!is_turned) {
      values.run({weights, normaliser.tokens_in_lanes()}, to, tokens, narrowing, ahead);
      return;
    }
    if (each.channel >= in_panel.end) in_panel = panel_channels(each.channel);
    values.run_in_lanes(tile, weights, {panel.from(each.channel - in_panel.begin)}, columns,
                        narrowing, ahead);
    if (each.channel + form_.outputs() == in_panel.end) {
      cpu_.target->transpose(
          view(panel, tokens, in_panel.size()),
          view(sample.y.rows.from(chunk.tokens.begin, in_panel.begin), in_panel.size(), tokens));
    }
  });
}

void ExternalAttention::read_out(const Sample& sample, Range part, size_t worker,
                                 const Passes& passes) const {
  const Normaliser& normaliser = passes.normaliser;
  normaliser.find_levels(worker);
  if (may_scale_values(sample.tokens) && normaliser.scales_chunks_alike() &&
      !normaliser.tokens_in_lanes() && sample.attention == nullptr) {
    const Linear scaled = values_.with_panels(passes.scratch->scaled_values[worker]);
    for (size_t i = 0; i < values_.panel_count(); ++i) {
      normaliser.scale_instead(values_.panel(i), scaled.panel(i), values_.tile().columns, worker);
    }
    passes.scores.for_each_run(part, worker, [&](Range tokens, Rows<const float> scores) {
      scaled.run({scores}, sample.destination().from(tokens.begin), tokens.size());
    });
    return;
  }
  passes.scores.for_each_chunk(
      part, worker, [&](const Chunk& chunk) { read_out_chunk(sample, chunk, worker, passes); });
}

void ExternalAttention::run(const Sample& sample, const Scratch& scratch, const Team& team) const {
  const Passes passes = start(sample, scratch);
  if (has_limits()) {
    const Probe probe(sample.tokens);
    set_limits(probe, probe.rows_of(sample.x, scratch.probe), scratch);
  }
  const size_t step = passes.scores.chunk_tokens();
  team.share(sample.tokens, step, [&](size_t worker, Range part) {
    if (team.size() > 1) passes.normaliser.claim({part.begin / step, divide_up(part.end, step)});
    passes.scores.for_each_chunk(part, worker, [&](const Chunk& chunk) {
      weigh(sample.x.from(chunk.tokens.begin), chunk, worker, passes);
    });
  });
  team.share(sample.tokens, step,
             [&](size_t worker, Range part) { read_out(sample, part, worker, passes); });
}

size_t ExternalAttention::samples_together(size_t tokens) const {
  const bool may_share =
      slots_fill_lanes() && weights_.gate_weight == nullptr && !may_scale_values(tokens);
  return may_share && tokens > 0 ? std::max<size_t>(ScoreStore::kChunkRows / tokens, 1) : 1;
}

void ExternalAttention::run_together(const Sample& samples, size_t tokens_of_each,
                                     const Scratch& scratch) const {
  Sample one = samples;
  if (form_.steps.has_column_step || form_.scale_by_tokens) one.tokens = tokens_of_each;
  Passes passes = start(one, scratch);
  passes.normalises = false;
  passes.tokens_of_each = tokens_of_each;
  const Normaliser& normaliser = passes.normaliser;
  const Range all{0, samples.tokens};
  passes.scores.for_each_chunk(all, 0, [&](const Chunk& chunk) {
    weigh(samples.x, chunk, 0, passes);
    all.in_steps(one.tokens, [&](Range tokens) {
      const Chunk own{tokens, 0, chunk.scores.from(tokens.begin)};
      for (size_t head = 0; head < form_.heads; ++head) normaliser.weigh(own, head, 0);
      normaliser.find_levels(0);
      for (size_t head = 0; head < form_.heads; ++head) normaliser.finish(own, head, 0);
    });
    read_out_chunk(samples, chunk, 0, passes);
  });
}

}  // namespace extattn::runtime
