#include "runtime/operators/outlier_guard.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace extattn::runtime {
namespace {

// Enough to tell how large a column is.
constexpr size_t kMostMeasuredRows = 32;

// How many spreads an int8 token's largest value, times the length of a row of weights, may reach.
// Its results are then off by 2.7% of the spread. Normal tokens reach about 3.
constexpr float kInt8Reach = 12;

// The same for a bf16 token's largest result, which is then off by about 1.3% of the spread.
constexpr float kBf16Reach = 16;

// A token's largest result is about this many times their root mean square.
constexpr float kUsualPeak = 2.5F;

// The lower one of an even count, so that a pair that holds an outlier does not raise the spread.
template <size_t Most>
float median(std::array<float, Most> values, size_t count) {
  for (size_t smaller = 0; smaller < (count - 1) / 2; ++smaller)
    *std::min_element(values.begin(), values.begin() + count) = INFINITY;
  return *std::min_element(values.begin(), values.begin() + count);
}

}  // namespace

Rows<const float> Probe::rows_of(Tokens<const float> x, Rows<float> spare) const {
  if (!x.channels_first) return {x.rows[token(0)], step * x.rows.stride};
  for (size_t channel = 0; channel < spare.stride; ++channel) {
    for (size_t i = 0; i < count; ++i) spare[i][channel] = x.rows[channel][token(i)];
  }
  return spare;
}

OutlierGuard::OutlierGuard(const Target& target, const Linear& narrow, bool is_wanted)
    : products_(&narrow.products()),
      is_int8_(products_ == target.products[EXTATTN_INT8]),
      is_on_(is_wanted && narrow.is_narrow()),
      wide_(target, EXTATTN_F32, narrow.outputs(), narrow.inputs(), narrow.layers()) {}

void OutlierGuard::place(Arena& arena, Linear::Uses uses) {
  if (!is_on_) return;
  wide_.place(arena, uses);
  sizes_ = arena.take(wide_.layers(), wide_.inputs() + 2);
}

void OutlierGuard::fill(const Linear& narrow, const float* weights, const float* bias) {
  if (!is_on_) return;
  wide_.fill(weights, bias);
  const size_t inputs = wide_.inputs();
  const size_t rows = std::min(wide_.outputs(), kMostMeasuredRows);
  for (size_t layer = 0; layer < wide_.layers(); ++layer) {
    const Rows<const float> all = wide_.layer(layer).rows();
    products_->weight_sizes(
        view(Rows<const float>{all.data, wide_.outputs() / rows * all.stride}, inputs, rows),
        view(narrow.layer(layer).term(FeatureTerm::step), wide_.outputs()),
        view(sizes_[layer], inputs), view(sizes_[layer] + inputs, 1),
        view(sizes_[layer] + inputs + 1, 1));
  }
}

float OutlierGuard::limit(const Probe& probe, Rows<const float> rows, size_t layer) const {
  if (probe.count == 0) return 0;
  const size_t inputs = wide_.inputs();
  const size_t pairs = divide_up(probe.count, 2);
  std::array<float, Probe::kMostTokens / 2> variances{};
  auto squared_lengths = variances;
  auto largest = variances;
  // One pair a call, since the rows may lie further apart than a kernel's 32-bit stride.
  for (size_t i = 0; i < pairs; ++i) {
    products_->token_pairs(view(Rows<const float>{rows[i], inputs}, inputs, 1),
                           view(Rows<const float>{rows[i + (probe.count / 2)], inputs}, inputs, 1),
                           probe.count > 1 ? 1.0F : 0.0F, view(sizes_[layer], inputs),
                           view(&variances[i], 1), view(&squared_lengths[i], 1),
                           view(&largest[i], 1));
  }
  const float spread = std::sqrt(median(variances, pairs));
  if (!is_int8_) {
    const float usual = kUsualPeak * std::sqrt(median(squared_lengths, pairs));
    return usual <= kBf16Reach * spread ? kBf16Reach * spread : 0;  // never NaN
  }

  // The errors of the token's step and of the weights' steps add in squares.
  const float row_size = sizes_[layer][inputs];
  const float step_size = sizes_[layer][inputs + 1];
  const float allowed = kInt8Reach * spread / 127;
  const float left = (allowed * allowed) - (step_size * median(squared_lengths, pairs));
  const float step = std::sqrt(std::max(left, 0.0F) / row_size);
  return median(largest, pairs) / 127 <= step ? step : 0;
}

// In int8 the size is the step, which narrowing has left there.
void OutlierGuard::measure(const Linear& narrow, Tokens<const float> y, size_t tokens,
                           float* scratch) const {
  if (is_int8_) return;
  const size_t outputs = narrow.outputs();
  (y.channels_first ? products_->largest_results_in_lanes : products_->largest_results)(
      y.channels_first ? view(y.rows, tokens, outputs) : view(y.rows, outputs, tokens),
      view(narrow.term(FeatureTerm::bias), outputs), view(scratch, tokens));
}

bool OutlierGuard::any_past(float limit, const float* sizes, size_t tokens) {
  return limit == 0 || std::any_of(sizes, sizes + tokens, [&](float size) { return size > limit; });
}

void OutlierGuard::mend(size_t layer, float limit, const float* sizes, Rows<const float> x,
                        Rows<float> y, size_t tokens) const {
  for (size_t first = 0; first < tokens; ++first) {
    size_t end = first;
    while (end < tokens && any_past(limit, sizes + end, 1)) ++end;
    if (end == first) continue;
    const Linear wide = wide_.layer(layer);
    products_->dot_products_in_rows(view(x.from(first), wide.inputs(), end - first),
                                    view(wide.term(FeatureTerm::bias), wide.outputs()),
                                    view(wide.rows(), wide.inputs(), wide.outputs()),
                                    view(y.from(first), wide.outputs(), end - first));
    first = end;
  }
}

}  // namespace extattn::runtime
