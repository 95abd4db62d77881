#include "runtime/cpu/scorer.h"

#include <algorithm>
#include <array>

namespace extattn::runtime {

Scorer::Scorer(const Cpu& cpu, const ExternalForm& form, bool is_guarded)
    : target_(cpu.target),
      form_(form),
      keys_(cpu, form.memory_slots(), form.inputs(), form.memories(), is_guarded) {}

Scorer::Limits Scorer::take_limits(Arena& arena) const {
  return {arena.take(form_.products(), target_->lanes),
          arena.take(keys_.has_guard() ? target_->lanes : size_t{0}, form_.channels)};
}

void Scorer::set_limits(const Probe& probe, Rows<const float> rows, Block panel,
                        const Limits& limits) const {
  ChunkInput tokens(*target_, {rows}, probe.count, form_.channels, nullptr, panel);
  for (size_t product = 0; product < form_.products(); ++product) {
    float* const own = limits.of_product[product];
    keys_.find_limits(form_.memory_of(product), tokens.block(product * form_.inputs()), 1,
                      probe.count, own);
    std::fill_n(own, target_->lanes, own[0]);
  }
}

void Scorer::set_limits(const Sample& sample, Block panel, const Limits& limits) const {
  const TokenArray& x = sample.x;
  const bool is_in_place =
      x.is_rows_of_floats() && x.has_token_rows() && sample.holes.mask == nullptr;
  const Probe probe(sample.live_tokens(), target_->lanes, is_in_place ? x.rows().stride : 1);
  const std::uint32_t* const places = sample.holes.places;
  for (size_t i = 0; !is_in_place && i < probe.count; ++i) {
    const size_t token = places != nullptr ? places[probe.token(i)] - places[0] : probe.token(i);
    x.from(token).read(1, {limits.probe.from(i)});
  }
  set_limits(probe, is_in_place ? probe.rows_of(x.rows()) : Rows<const float>(limits.probe), panel,
             limits);
}

void Scorer::score(size_t product, size_t rows, ChunkInput& x, const Limits* limits, Block scores,
                   const ChunkRoom& room, const Ahead& ahead) const {
  const float* const own = limits != nullptr ? limits->of_product[product] : nullptr;
  keys_.to_block(form_.memory_of(product), rows, x, product * form_.inputs(),
                 {own != nullptr && own[0] > 0 ? own : nullptr, 0}, scores, room.product, ahead);
}

void Scorer::score_short_samples(size_t product, ChunkInput& x, size_t sample_lanes, Block scores,
                                 const ChunkRoom& room, const Ahead& ahead) const {
  const size_t channel = product * form_.inputs();
  std::array<float, std::tuple_size_v<LiveLanes>> limits;
  // Each vector needs limits of its own, which a shallow product cannot repay.
  const bool has_limits = keys_.repays_limit(1) && form_.inputs() >= kLeastPairedWidth;
  if (has_limits) {
    keys_.find_limits(form_.memory_of(product), x.block(channel), x.vectors(), sample_lanes,
                      limits.data());
  }
  keys_.to_block(form_.memory_of(product), form_.memory_slots(), x, channel,
                 {has_limits ? limits.data() : nullptr, target_->lanes}, scores, room.product,
                 ahead);
}

}  // namespace extattn::runtime
