// What External Attention's passes, forwards and backwards, need for one chunk of tokens.
#pragma once

#include <algorithm>

#include "runtime/cpu/guarded_linear.h"
#include "runtime/cpu/sample.h"

namespace extattn::runtime {

// One worker's memory. The two panels are the same memory.
struct ChunkRoom {
  Block inputs;   // a panel of x's channels
  Block outputs;  // and of y's
  GuardedLinear::Room product;
};

class ChunkShape {
 public:
  ChunkShape(const Target& target, const ExternalForm& form)
      : lanes_(target.lanes),
        most_tokens_(target.chunk_tokens != 0
                         ? target.chunk_tokens
                         : most_chunk_tokens(form.inputs(), form.memory_slots(), target.lanes)),
        panel_inputs_(std::min(round_up(kPanelChannels, form.inputs()), form.channels)),
        panel_outputs_(std::min(round_up(kPanelChannels, form.outputs()), form.out_channels)),
        slots_(form.memory_slots()) {}

  [[nodiscard]] size_t most_tokens() const { return most_tokens_; }
  [[nodiscard]] size_t step(size_t tokens) const { return chunk_tokens(tokens, most_tokens_); }
  [[nodiscard]] size_t most_chunks(size_t tokens) const {
    return round_up(divide_up(tokens, most_tokens_), 2);
  }

  // For products on the slots, and on up to `channels`. A kernel may read on to a vector's worth of
  // rows.
  ChunkRoom take_room(Arena& arena, size_t channels) const {
    float* const panel =
        arena.take(std::max(panel_inputs_, panel_outputs_) + lanes_, most_tokens_).data;
    return {{panel, panel_inputs_ * lanes_},
            {panel, panel_outputs_ * lanes_},
            {Operand::take(arena, most_tokens_, std::max(channels, slots_), lanes_),
             arena.take(slots_ + lanes_, lanes_).data}};
  }

 private:
  // Narrow heads are moved in and out of the lanes together, in panels of about this many channels.
  static constexpr size_t kPanelChannels = 256;

  PowerOfTwo lanes_;
  size_t most_tokens_;
  size_t panel_inputs_;
  size_t panel_outputs_;
  size_t slots_;
};

inline Range channels_of(size_t product, size_t width) {
  return {product * width, (product + 1) * width};
}

inline void mark_live(const Sample& sample, Range chunk, size_t slots, LiveLanes& live) {
  const auto used = static_cast<std::int32_t>(slots);
  std::fill_n(live.begin(), chunk.size(), used);
  std::fill(&live[chunk.size() - 1] + 1, live.data() + round_up(chunk.size(), kTokenGroup), 0);
  if (sample.holes.mask == nullptr) return;
  const std::uint8_t* const mask = sample.holes.mask + chunk.begin;
  for (size_t i = 0; i < chunk.size(); ++i) live[i] = mask[i] != 0 ? used : 0;
}

// Where a chunk's results go. The products must come in the order of their channels.
struct ChunkOutput {
  const Target* target;
  Tokens<float> y;
  size_t tokens;
  size_t channels;
  const std::int32_t* live;
  bool has_holes;
  Block panel;
  const float* residual = nullptr;

  void put(const Linear& layer, const Operand& x, size_t channel, const Ahead& ahead) const {
    const PowerOfTwo lanes = target->lanes;
    const size_t vectors = divide_up(tokens, lanes);
    const size_t outputs = layer.outputs();
    const Rows<float> own = y.from(0, channel).rows;
    if (y.channels_first) {
      const Lanes<float> to{own.data, own.stride, lanes};
      const bool is_whole = tokens % lanes == 0 && !has_holes;
      layer.to_block(x, vectors, is_whole ? to : Lanes<float>{panel.data, lanes, panel.stride},
                     ahead);
      if (!is_whole)
        copy_lanes(*target, {panel.data, lanes, panel.stride}, to, outputs, tokens, live);
      return;
    }
    if (residual != nullptr || !turns_results(outputs, lanes)) {
      layer.to_rows(x, tokens, Destination{y.rows, residual}.from(0, channel), ahead);
      return;
    }
    const size_t in_panel = channel % (panel.stride / lanes);
    layer.to_block(x, vectors, {panel.data + (in_panel * lanes), lanes, panel.stride}, ahead);
    if ((in_panel + outputs) * lanes == panel.stride || channel + outputs == channels)
      scatter(*target, panel, in_panel + outputs, tokens, {own.data - in_panel, own.stride});
  }
};

}  // namespace extattn::runtime
