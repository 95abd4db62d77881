#include "runtime/cpu/token_array.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace extattn::runtime {
namespace {

// Rows of `width` neighbours, in the array and among the floats.
struct Piece {
  std::byte* array;
  std::ptrdiff_t array_stride;
  Rows<float> floats;
  size_t width;
  size_t rows;

  [[nodiscard]] float* row_of_array(size_t row) const {
    return reinterpret_cast<float*>(array) + (static_cast<std::ptrdiff_t>(row) * array_stride);
  }
};

void copy_row(const float* from, size_t width, float* to) {
  if (width == 1) {
    *to = *from;
  } else {
    std::copy_n(from, width, to);
  }
}

}  // namespace

TokenArray::TokenArray(Tokens<const float> floats, size_t channels)
    : data_(reinterpret_cast<std::byte*>(const_cast<float*>(floats.rows.data))),
      strides_{0, 1, 1},
      channels_(channels) {
  (floats.channels_first ? strides_.channel : strides_.token) =
      static_cast<std::ptrdiff_t>(floats.rows.stride);
}

TokenArray::TokenArray(const Target& target, const void* data, extattn_type type,
                       const Strides& strides, size_t channels)
    : target_(&target),
      data_(static_cast<std::byte*>(const_cast<void*>(data))),
      type_(type),
      strides_(strides),
      channels_(channels) {}

TokenArray TokenArray::x_of(const Target& target, const Form& form, const extattn_call& call) {
  const extattn_typed arrays = typed_arrays(call);
  return {target, arrays.x, arrays.x_type, strides_of_x(form, call), form.channels()};
}

TokenArray TokenArray::y_of(const Target& target, const Form& form, const extattn_call& call) {
  const extattn_typed arrays = typed_arrays(call);
  return {target, arrays.y, arrays.y_type, dense_strides(call, form.out_channels()),
          form.out_channels()};
}

Tokens<float> TokenArray::floats() const {
  const bool channels_first = !has_token_rows();
  return {{reinterpret_cast<float*>(data_),
           static_cast<size_t>(channels_first ? strides_.channel : strides_.token)},
          channels_first};
}

template <typename Copy>
void TokenArray::for_each_piece(size_t tokens, Tokens<float> floats, const Copy& copy) const {
  const Rows<float> rows = floats.rows;
  if (tokens == 0 || static_cast<void*>(rows.data) == data_) return;
  if (floats.channels_first) {
    copy(Piece{data_, strides_.channel, rows, tokens, channels_});
    return;
  }
  if (has_token_rows()) {
    copy(Piece{data_, strides_.token, rows, channels_, tokens});
    return;
  }
  // A kernel takes its strides in 32 bits.
  const bool is_near = strides_.channel >= -INT32_MAX && strides_.channel <= INT32_MAX;
  for (size_t token = 0; token < tokens; ++token) {
    Range{0, channels_}.in_steps(is_near ? channels_ : 1, [&](Range some) {
      copy(Piece{from(token).at(some.begin, strides_.channel),
                 strides_.channel,
                 {rows[token] + some.begin, 1},
                 1,
                 some.size()});
    });
  }
}

void TokenArray::read(size_t tokens, Tokens<float> to) const {
  for_each_piece(tokens, to, [&](const Piece& piece) {
    if (type_ != EXTATTN_FLOAT32) {
      call_kernel(target_->from_halves, piece.rows, piece.width, piece.array, piece.array_stride,
                  piece.floats.stride, type_ == EXTATTN_BFLOAT16, piece.floats.data);
      return;
    }
    for (size_t row = 0; row < piece.rows; ++row)
      copy_row(piece.row_of_array(row), piece.width, piece.floats[row]);
  });
}

void TokenArray::write(size_t tokens, Tokens<const float> from) const {
  const Tokens<float> floats{{const_cast<float*>(from.rows.data), from.rows.stride},
                             from.channels_first};
  for_each_piece(tokens, floats, [&](const Piece& piece) {
    if (type_ != EXTATTN_FLOAT32) {
      call_kernel(target_->to_halves, piece.rows, piece.width, piece.floats.data,
                  piece.floats.stride, piece.array_stride, type_ == EXTATTN_BFLOAT16, piece.array);
      return;
    }
    for (size_t row = 0; row < piece.rows; ++row)
      copy_row(piece.floats[row], piece.width, piece.row_of_array(row));
  });
}

void TokenArray::zero(Range tokens) const {
  if (tokens.size() == 0) return;
  const TokenArray first = from(tokens.begin);
  if (has_token_rows()) {
    std::memset(first.data_, 0, tokens.size() * channels_ * element_bytes());
    return;
  }
  for (size_t channel = 0; channel < channels_; ++channel)
    std::memset(first.at(channel, strides_.channel), 0, tokens.size() * element_bytes());
}

void TokenArray::move_token(size_t from, size_t to) const {
  std::memmove(at(to, strides_.token), at(from, strides_.token), channels_ * element_bytes());
}

Ahead TokenArray::share_of_next(size_t tokens, Range channels) const {
  const auto in_floats = [&](size_t elements) {
    return elements * element_bytes() / sizeof(float);
  };
  const auto address = [](const std::byte* bytes) { return reinterpret_cast<const float*>(bytes); };
  if (has_channel_rows() && std::cmp_greater(strides_.channel, tokens)) {
    return {address(from(tokens).at(channels.begin, strides_.channel)), in_floats(tokens),
            channels.size(), in_floats(static_cast<size_t>(strides_.channel))};
  }
  if (!has_token_rows() && !has_channel_rows()) return {};
  const TokenArray next = has_token_rows() ? from(tokens) : moved(channels_, strides_.channel);
  return {address(next.at(channels.begin * tokens, 1)), in_floats(channels.size() * tokens)};
}

}  // namespace extattn::runtime
