// Several short samples as one chunk of tokens-first rows. Each has a run of rows, a power of two
// long, which its live tokens begin and then repeat to fill.
#pragma once

#include <algorithm>
#include <bit>

#include "runtime/cpu/sample.h"

namespace extattn::runtime {

class ShortChunk {
 public:
  ShortChunk(const extattn_call& call, Range samples)
      : call_(&call), samples_(samples), sample_lanes_(std::bit_ceil(call.tokens)) {
    for (size_t i = 0; i < samples.size(); ++i) {
      std::uint32_t* const own = &places_[i * sample_lanes_];
      for (size_t token = 0; token < call.tokens; ++token) {
        if (is_live(call, samples.begin + i, token))
          own[counts_[i]++] = static_cast<std::uint32_t>((i * call.tokens) + token);
      }
    }
  }

  [[nodiscard]] size_t sample_lanes() const { return sample_lanes_; }
  [[nodiscard]] size_t rows() const { return samples_.size() * sample_lanes_; }
  [[nodiscard]] size_t live_tokens(size_t i) const { return counts_[i]; }

  // The chunk as one Sample, with the call's dropout.
  [[nodiscard]] Sample as_sample(Rows<const float> x, Rows<const float> y) const {
    return {.x = {{x}, x.stride},
            .y = {{y}, y.stride},
            .tokens = rows(),
            .dropout = call_->dropout,
            .seed = call_->seed,
            .first_place = samples_.begin * call_->tokens,
            .moved_from = places_.data()};
  }

  // The arrays below are the batch's, and `spare` has a dense row for each of the chunk's.
  [[nodiscard]] Rows<float> place_for(const TokenArray& array, Rows<float> spare) const {
    return is_laid_out(array) ? first_of(array).place_for(rows(), spare.data).rows : spare;
  }

  [[nodiscard]] Rows<const float> read(const TokenArray& array, Rows<float> spare) const {
    if (is_laid_out(array)) return first_of(array).as_floats(rows(), spare.data).rows;
    for (size_t i = 0; i < samples_.size(); ++i) {
      const Rows<float> own = spare.from(i * sample_lanes_);
      const size_t count = counts_[i];
      for (size_t row = 0; row < count; ++row) token_of(array, i, row).read(1, {own.from(row)});
      if (count == 0) std::fill_n(own.data, own.stride, 0.0F);
      for (size_t row = std::max<size_t>(count, 1); row < sample_lanes_; ++row)
        std::copy_n(own[row - std::max<size_t>(count, 1)], own.stride, own[row]);
    }
    return spare;
  }

  // From where `place_for` put them. Masked tokens get zeros.
  void write(const TokenArray& array, Rows<const float> results) const {
    if (is_laid_out(array)) {
      first_of(array).write(rows(), {results});
      return;
    }
    for (size_t i = 0; i < samples_.size(); ++i) {
      if (counts_[i] < call_->tokens) array.of_sample(samples_.begin + i).zero({0, call_->tokens});
      for (size_t row = 0; row < counts_[i]; ++row)
        token_of(array, i, row).write(1, {results.from((i * sample_lanes_) + row)});
    }
  }

 private:
  [[nodiscard]] bool is_laid_out(const TokenArray& array) const {
    const auto width = static_cast<std::ptrdiff_t>(array.channels());
    const auto tokens = static_cast<std::ptrdiff_t>(sample_lanes_);
    return call_->tokens == sample_lanes_ && call_->mask == nullptr &&
           array.strides() == Strides{tokens * width, width, 1};
  }

  [[nodiscard]] TokenArray first_of(const TokenArray& array) const {
    return array.of_sample(samples_.begin);
  }

  [[nodiscard]] TokenArray token_of(const TokenArray& array, size_t i, size_t row) const {
    return array.of_sample(samples_.begin + i)
        .from(places_[(i * sample_lanes_) + row] - (i * call_->tokens));
  }

  static constexpr size_t kMostRows = std::tuple_size_v<LiveLanes>;

  const extattn_call* call_;
  Range samples_;
  size_t sample_lanes_;
  std::array<std::uint32_t, kMostRows> places_{};  // of each row's token among the samples'
  std::array<std::uint8_t, kMostRows> counts_{};   // of each sample's live tokens
};

}  // namespace extattn::runtime
