#include "pipelines/graph/row_taps.h"

#include <algorithm>
#include <array>
#include <utility>

namespace extattn::model {
namespace {

using std::size_t;

// Along one axis, the two inputs of an output and their shares.
std::array<std::pair<size_t, double>, 2> neighbours(size_t inputs, size_t outputs, size_t output) {
  const double scale = static_cast<double>(inputs) / static_cast<double>(outputs);
  const double at = std::max(((static_cast<double>(output) + 0.5) * scale) - 0.5, 0.0);
  const auto first = static_cast<size_t>(at);
  const double share = at - static_cast<double>(first);
  return {{{first, 1 - share}, {std::min(first + 1, inputs - 1), share}}};
}

runtime::Range inside(size_t inputs, Window window, size_t output) {
  const size_t start = output * window.stride;
  return {std::max(start, window.padding) - window.padding,
          std::min(start + window.kernel - window.padding, inputs)};
}

}  // namespace

RowTaps copy_taps(size_t rows, double share, size_t zeros) {
  RowTaps table{1};
  for (size_t row = 0; row < zeros; ++row) table.add(0, 0);
  for (size_t row = 0; row < rows; ++row) table.add(row, share);
  return table;
}

RowTaps range_taps(runtime::Range rows) {
  RowTaps table{rows.size()};
  for (size_t row = rows.begin; row < rows.end; ++row)
    table.add(row, 1 / static_cast<double>(rows.size()));
  return table;
}

RowTaps window_taps(Size from, Size to, Window window) {
  RowTaps table{window.kernel * window.kernel};
  for (size_t pixel = 0; pixel < to.area(); ++pixel) {
    const runtime::Range across = inside(from.width, window, pixel % to.width);
    const runtime::Range down = inside(from.height, window, pixel / to.width);
    const size_t count = across.size() * down.size();
    for (size_t tap = 0; tap < table.taps; ++tap) {
      const size_t at = tap % count;
      table.add(
          ((down.begin + (at / across.size())) * from.width) + across.begin + (at % across.size()),
          tap < count ? 1 / static_cast<double>(count) : 0);
    }
  }
  return table;
}

RowTaps resize_taps(const TensorType& from, const TensorType& to) {
  const Size inputs = from.pixels();
  const Size outputs = to.pixels();
  const size_t taps = inputs == outputs ? 1 : 4;
  RowTaps table{taps, std::vector<std::int32_t>(to.rows() * taps),
                std::vector<float>(to.rows() * taps)};
  for (size_t y = 0; y < outputs.height; ++y) {
    for (size_t x = 0; x < outputs.width; ++x) {
      for (size_t tap = 0; tap < taps; ++tap) {
        const auto [column, across] = neighbours(inputs.width, outputs.width, x)[tap % 2];
        const auto [line, down] = neighbours(inputs.height, outputs.height, y)[tap / 2];
        const size_t at = (to.row_of(x, y) * taps) + tap;
        table.sources[at] = static_cast<std::int32_t>(from.row_of(column, line));
        table.shares[at] = static_cast<float>(across * down);
      }
    }
  }
  return table;
}

}  // namespace extattn::model
