#include "runtime/cpu/memory_gradient.h"

#include <algorithm>

namespace extattn::runtime {

MemoryGradient::MemoryGradient(const Cpu& cpu, size_t slots, size_t channels, size_t tokens,
                               Arena& arena)
    : cpu_(cpu),
      slots_(slots),
      channels_(channels),
      turned_(
          arena.take(round_up(slots, kTokenGroup) / cpu.target->lanes, tokens * cpu.target->lanes)),
      // NOLINTNEXTLINE(readability-suspicious-call-argument): here the tokens are the depth.
      operand_(Operand::take(arena, slots, tokens, cpu.target->lanes)),
      // Its floats and its words in any numbers, its terms, and the padding of each.
      panel_(arena
                 .take<std::byte>(kPanelChannels,
                                  ((2 * tokens) + (2 * size_t{kWeightTerms})) * sizeof(float))
                 .data) {}

// A panel of channels is a linear layer over the tokens, and the slots are what it is applied to.
void MemoryGradient::add(Rows<const float> by_slot, Tokens<const float> by_channel, size_t tokens,
                         const Sums& sums, const Ahead& ahead) const {
  const Target& target = *cpu_.target;
  const PowerOfTwo lanes = target.lanes;
  const size_t slot_vectors = divide_up(slots_, lanes);
  if (sums.products != nullptr || sums.of_slots != nullptr) {
    for (size_t vector = 0; vector < divide_up(tokens, lanes); ++vector)
      gather(target, {by_slot[vector], lanes}, lanes, slots_,
             turned_.from(0, vector * lanes * lanes));
  }
  if (sums.of_slots != nullptr)
    add_rows(target, {turned_.data, lanes, turned_.stride}, tokens, slot_vectors, sums.of_slots);
  if (sums.products == nullptr && sums.of_channels == nullptr) return;

  // With few slots, no product repays making its operands.
  const bool is_wide = slots_ >= kLeastPairedWidth && sums.products != nullptr;
  Linear panel({&target, is_wide ? cpu_.precision : EXTATTN_F32},
               std::min(channels_, kPanelChannels), tokens, 1,
               {.keeps_floats = sums.of_channels != nullptr, .may_pair = is_wide});
  Arena arena(panel_);
  panel.place(arena);
  const Operand slots = panel.quantise(turned_, slot_vectors, operand_, nullptr);
  Range{0, channels_}.in_steps(kPanelChannels, [&](Range channels) {
    Linear some = panel.layer(0, channels.size());
    some.fill(by_channel.from(0, channels.begin).transposed(), nullptr);
    if (sums.of_channels != nullptr) {
      add_rows(target, {some.floats().data, lanes, some.floats().stride}, tokens,
               divide_up(channels.size(), lanes), sums.of_channels + channels.begin);
    }
    if (sums.products == nullptr) return;
    float* const own = sums.products + channels.begin;
    some.to_rows(slots, slots_, {{own, channels_}, own},
                 ahead.part(channels.begin, channels.size(), channels_));
  });
}

}  // namespace extattn::runtime
