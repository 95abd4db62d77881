#include "runtime/hexagon/layer.h"

#include <cmath>

namespace extattn::runtime::fixed {
namespace {

constexpr size_t kWordBytes = sizeof(std::uint32_t);

// Returns the range.
float take_in(const float* floats, size_t rows, size_t columns, const Matrix& matrix) {
  copy(Rows<const float>{floats, columns}, matrix.values, rows, columns);
  Range{0, rows}.in_steps(kChunkTokens, [&](Range chunk) {
    from_floats(matrix.from(chunk.begin), chunk.size(), columns);
  });
  return equalise_ranges(matrix, rows, columns);
}

}  // namespace

Layer::Layer(Arena& arena, size_t outputs, size_t inputs)
    : words_(take_values(arena, divide_up(inputs, kWordBytes), outputs)),
      peaks_(take_values(arena, 1, outputs)),
      gains_(take_values(arena, 1, outputs)),
      totals_(take_values(arena, 1, outputs)),
      // Without a bias its range is zero, so any row will do.
      bias_(totals_.data) {}

void Layer::pack(Values weights, size_t outputs, size_t inputs, float range) {
  weights_ = weights;
  outputs_ = outputs;
  inputs_ = inputs;
  range_ = range;
  extattn_fixed_quantise_weights(view(weights, outputs, inputs), view(peaks_.data, outputs),
                                 view(gains_.data, outputs), view(totals_.data, outputs),
                                 view(words_, outputs, divide_up(inputs, kWordBytes)));
}

void Layer::run(const Bytes& x, size_t rows, const Matrix& y) const {
  const size_t words = divide_up(inputs_, kWordBytes);
  extattn_fixed_linear(
      view(x.values, inputs_, rows),
      view(Rows<std::uint8_t>{x.values.data, x.values.stride / kWordBytes}, words, rows),
      view(x.steps, rows), view(x.offsets, rows),
      view(Values{words_.data, words_.stride * kWordBytes}, kWordBytes, outputs_, words),
      view(peaks_.data, outputs_), view(totals_.data, outputs_), range_, view(bias_, outputs_),
      bias_range_, wanted_range_, view(y.ranges, rows), view(y.values, outputs_, rows));
}

void Layer::run_wide(const Matrix& x, size_t rows, Values scratch, const Matrix& y) const {
  extattn_fixed_wide_linear(view(x.values, inputs_, rows), view(x.ranges, rows),
                            view(weights_, outputs_, inputs_), view(peaks_.data, outputs_), range_,
                            view(bias_, outputs_), bias_range_, view(scratch, inputs_, rows),
                            view(y.ranges, rows), view(y.values, outputs_, rows));
}

Status OwnedLayer::init(const char* name, const float* weights, const float* bias, size_t outputs,
                        size_t inputs) {
  Matrix kept_bias;
  Values transposed;
  EXTATTN_TRY(allocate_for(memory_, [&](Arena& arena) {
    static_cast<Layer&>(*this) = {arena, outputs, inputs};
    kept_bias = take_matrix(arena, bias != nullptr ? 1 : 0, outputs);
    transposed = take_values(arena, round_up(inputs, 2), outputs);
  }));
  Owned<std::byte> scratch;
  Matrix given;
  EXTATTN_TRY(
      allocate_for(scratch, [&](Arena& arena) { given = take_matrix(arena, outputs, inputs); }));
  const float range = take_in(weights, outputs, inputs, given);
  if (!std::isfinite(range) ||
      (bias != nullptr && !std::isfinite(take_in(bias, 1, outputs, kept_bias)))) {
    return fail(EXTATTN_INVALID_ARGUMENT, "target \"hexagon\" needs %s and its bias to be finite",
                name);
  }
  extattn_fixed_transpose(view(given.values, inputs, outputs), view(transposed, outputs, inputs));
  pack(transposed, outputs, inputs, range);
  if (bias != nullptr) set_bias(kept_bias);
  return EXTATTN_OK;
}

}  // namespace extattn::runtime::fixed
