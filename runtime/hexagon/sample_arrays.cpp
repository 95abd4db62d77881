#include "runtime/hexagon/sample_arrays.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace extattn::runtime::fixed {

SampleArrays::SampleArrays(const Form& form, const extattn_call& call, size_t index,
                           std::uint32_t* places)
    : call_(&call),
      index_(index),
      strides_(strides_of_x(form, call)),
      out_channels_(form.out_channels()),
      count_(call.tokens) {
  if (call.mask == nullptr) return;
  count_ = list_live_tokens(call, index, places);
  places_ = places;
}

// Calls visit(row of the chunk, token of the sample, count) on each run of neighbours.
template <typename Visit>
void SampleArrays::for_each_run(Range tokens, const Visit& visit) const {
  if (places_ == nullptr) {
    visit(size_t{0}, tokens.begin, tokens.size());
    return;
  }
  for (size_t first = tokens.begin, end = first; first < tokens.end; first = end) {
    while (end < tokens.end && places_[end] - places_[first] == end - first) ++end;
    visit(first - tokens.begin, size_t{places_[first]}, end - first);
  }
}

template <typename From, typename To>
void SampleArrays::gather(const From* x, Range tokens, Range channels, Rows<To> to) const {
  for_each_run(tokens, [&](size_t row, size_t token, size_t count) {
    const From* const first = x + (static_cast<std::ptrdiff_t>(index_) * strides_.sample) +
                              (static_cast<std::ptrdiff_t>(token) * strides_.token);
    copy(Rows<const From>{first + channels.begin, static_cast<size_t>(strides_.token)},
         to.from(row), count, channels.size());
  });
}

template <typename From, typename To>
void SampleArrays::scatter(Rows<From> from, Range tokens, Range channels, To* y) const {
  const Rows<To> sample = Rows<To>{y, out_channels_}.from(index_ * call_->tokens, channels.begin);
  for_each_run(tokens, [&](size_t row, size_t token, size_t count) {
    copy(from.from(row), sample.from(token), count, channels.size());
  });
}

void SampleArrays::note_any_nan(const Matrix& matrix, size_t rows) const {
  if (!std::all_of(matrix.ranges, matrix.ranges + rows, [](float x) { return std::isfinite(x); }))
    is_spoilt_ = true;
}

void SampleArrays::load(Range tokens, Range channels, const Matrix& to,
                        const WorkerScratch& scratch) const {
  const size_t rows = tokens.size();
  if (const extattn_quantised* const given = call_->quantised) {
    gather(given->x, tokens, channels, scratch.bytes.values);
    extattn_fixed_from_bytes(view(scratch.bytes.values, channels.size(), rows), given->x_zero,
                             view(to.values, channels.size(), rows));
    std::fill_n(to.ranges, rows, 256 * given->x_step);
    return;
  }
  gather(call_->x, tokens, channels, to.values);
  from_floats(to, rows, channels.size());
  note_any_nan(to, rows);
}

Operands SampleArrays::project(const Layer& layer, Operands operands, Range tokens, Range channels,
                               const Matrix& y, const WorkerScratch& scratch) const {
  const extattn_quantised* const given = call_->quantised;
  if (given == nullptr || operands == Operands::wide) {
    load(tokens, channels, scratch.chunk, scratch);
    return scratch.multiply(layer, operands, scratch.chunk, tokens.size(), y);
  }
  const Bytes& bytes = scratch.bytes;
  gather(given->x, tokens, channels, bytes.values);
  std::fill_n(bytes.steps, tokens.size(), given->x_step);
  std::fill_n(bytes.offsets, tokens.size(), -given->x_step * static_cast<float>(given->x_zero));
  layer.run(bytes, tokens.size(), y);
  return Operands::bytes;
}

void SampleArrays::put(const Matrix& result, Range tokens, Range channels,
                       const WorkerScratch& scratch) {
  const size_t rows = tokens.size();
  auto values = view(result.values, channels.size(), rows);
  auto ranges = view(result.ranges, rows);
  const extattn_quantised* const given = call_->quantised;
  if (given == nullptr) {
    note_any_nan(result, rows);
    extattn_fixed_to_floats(values, ranges, values);
    scatter(result.values, tokens, channels, call_->y);
    return;
  }
  const auto quantise = [&]<typename T>(auto kernel, T* y) {
    const Rows<T> quantised{reinterpret_cast<T*>(scratch.bytes.values.data),
                            scratch.bytes.values.stride / sizeof(T)};
    kernel(values, ranges, 1 / given->y_step, given->y_zero,
           view(quantised, channels.size(), rows));
    scatter(quantised, tokens, channels, y);
  };
  if (given->y_bits == 8) {
    quantise(extattn_fixed_to_8_bits, static_cast<std::uint8_t*>(given->y));
  } else {
    quantise(extattn_fixed_to_16_bits, static_cast<std::uint16_t*>(given->y));
  }
}

template <typename T>
void SampleArrays::fill(T* y, T live, T padding, bool fills_live) const {
  const size_t first = index_ * call_->tokens;
  for (size_t token = first; token < first + call_->tokens; ++token) {
    const bool is_live = call_->mask == nullptr || call_->mask[token] != 0;
    if (!is_live || fills_live)
      std::fill_n(y + (token * out_channels_), out_channels_, is_live ? live : padding);
  }
}

void SampleArrays::finish() const {
  if (count_ == call_->tokens && !is_spoilt_) return;
  const extattn_quantised* const given = call_->quantised;
  if (given == nullptr) {
    fill(call_->y, std::numeric_limits<float>::quiet_NaN(), 0.0F, is_spoilt_);
  } else if (given->y_bits == 8) {
    fill<std::uint8_t>(static_cast<std::uint8_t*>(given->y), 0, given->y_zero, false);
  } else {
    fill<std::uint16_t>(static_cast<std::uint16_t*>(given->y), 0, given->y_zero, false);
  }
}

}  // namespace extattn::runtime::fixed
