// One sample's tokens in a caller's array, of any type and with any strides. Kernels work on rows
// of floats, so other arrays pass through a worker's own memory, a chunk at a time.
#pragma once

#include <cstddef>

#include "runtime/common/arrays.h"
#include "runtime/cpu/linear.h"

namespace extattn::runtime {

class TokenArray {
 public:
  TokenArray() = default;
  TokenArray(Tokens<const float> floats, size_t channels);
  TokenArray(float* floats, const Strides& strides, size_t channels)
      : data_(reinterpret_cast<std::byte*>(floats)), strides_(strides), channels_(channels) {}
  TokenArray(const Target& target, const void* data, extattn_type type, const Strides& strides,
             size_t channels);

  // The whole batch's, which start at their first sample.
  static TokenArray x_of(const Target& target, const Form& form, const extattn_call& call);
  static TokenArray y_of(const Target& target, const Form& form, const extattn_call& call);

  [[nodiscard]] TokenArray of_sample(size_t sample) const { return moved(sample, strides_.sample); }
  [[nodiscard]] TokenArray from(size_t token) const { return moved(token, strides_.token); }

  [[nodiscard]] bool is_null() const { return data_ == nullptr; }
  [[nodiscard]] size_t channels() const { return channels_; }
  [[nodiscard]] const Strides& strides() const { return strides_; }
  [[nodiscard]] bool has_token_rows() const {
    return strides_.channel == 1 && is_row_stride(strides_.token);
  }
  [[nodiscard]] bool has_channel_rows() const {
    return !has_token_rows() && strides_.token == 1 && is_row_stride(strides_.channel);
  }
  [[nodiscard]] bool is_rows_of_floats() const {
    return type_ == EXTATTN_FLOAT32 && (has_token_rows() || has_channel_rows());
  }

  // If it is rows of floats.
  [[nodiscard]] Tokens<float> floats() const;
  [[nodiscard]] Rows<float> rows() const { return floats().rows; }

  // Where the first tokens are best held as floats: in place, or else in `staging`.
  [[nodiscard]] Tokens<float> place_for(size_t tokens, float* staging) const {
    return is_rows_of_floats() ? floats() : staged(tokens, staging);
  }
  [[nodiscard]] Tokens<float> staged(size_t tokens, float* staging) const {
    return {{staging, has_channel_rows() ? tokens : channels_}, has_channel_rows()};
  }

  // The floats are in token rows, or where those two put them. Each does nothing in place.
  void read(size_t tokens, Tokens<float> to) const;
  void write(size_t tokens, Tokens<const float> from) const;

  [[nodiscard]] Tokens<const float> as_floats(size_t tokens, float* staging) const {
    read(tokens, place_for(tokens, staging));
    return place_for(tokens, staging);
  }

  // These two are for a dense array.
  void zero(Range tokens) const;
  void move_token(size_t from, size_t to) const;

  // The share of some channels in what follows the first tokens: more of them, or the next sample.
  [[nodiscard]] Ahead share_of_next(size_t tokens, Range channels) const;

 private:
  static bool is_row_stride(std::ptrdiff_t stride) { return stride >= 0 && stride <= INT32_MAX; }

  [[nodiscard]] size_t element_bytes() const { return type_ == EXTATTN_FLOAT32 ? 4 : 2; }
  [[nodiscard]] std::byte* at(size_t index, std::ptrdiff_t stride) const {
    return data_ + (static_cast<std::ptrdiff_t>(index * element_bytes()) * stride);
  }
  [[nodiscard]] TokenArray moved(size_t index, std::ptrdiff_t stride) const {
    TokenArray rest = *this;
    if (data_ != nullptr) rest.data_ = at(index, stride);
    return rest;
  }

  template <typename Copy>
  void for_each_piece(size_t tokens, Tokens<float> floats, const Copy& copy) const;

  const Target* target_ = nullptr;
  std::byte* data_ = nullptr;
  extattn_type type_ = EXTATTN_FLOAT32;
  Strides strides_{};
  size_t channels_ = 0;
};

}  // namespace extattn::runtime
