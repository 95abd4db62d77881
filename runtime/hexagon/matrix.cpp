#include "runtime/hexagon/matrix.h"

#include <algorithm>
#include <array>
#include <limits>

namespace extattn::runtime::fixed {
namespace {

// Kernels find a value for this many rows at once, and every tile's height divides it.
constexpr size_t kRowGroup = kFixedLanes;

}  // namespace

Values take_values(Arena& arena, size_t rows, size_t columns) {
  const size_t stride = round_up(columns + kFixedLanes - 1, kFixedLanes);
  const size_t count = saturating_multiply(rows > 1 ? round_up(rows, kRowGroup) : rows, stride);
  return {arena.take<std::int32_t>(1, saturating_add(count, kVectorBytes)).data, stride};
}

Matrix take_matrix(Arena& arena, size_t rows, size_t columns) {
  const size_t padded = round_up(rows, kRowGroup);
  return {take_values(arena, padded, columns), arena.take(1, padded).data};
}

const std::int32_t* zeros() {
  // A constant would take this much room in the library's file.
  alignas(kVectorBytes) static std::array<std::int32_t, kMostFixedTerms + kVectorBytes> row;
  return row.data();
}

void from_floats(const Matrix& matrix, size_t rows, size_t columns) {
  auto values = view(matrix.values, columns, rows);
  extattn_fixed_from_floats(values, view(matrix.ranges, rows), values);
}

bool quantise(const Matrix& matrix, size_t rows, size_t columns, const Bytes& bytes) {
  extattn_fixed_quantise_tokens(view(matrix.values, columns, rows), view(matrix.ranges, rows),
                                view(bytes.steps, rows), view(bytes.offsets, rows),
                                view(bytes.values, columns, rows), view(bytes.coarse, rows));
  const auto half = static_cast<std::int32_t>(columns / 2);
  return std::all_of(bytes.coarse, bytes.coarse + rows, [&](auto count) { return count <= half; });
}

void add(const Matrix& a, const Matrix& b, size_t rows, size_t columns, const Matrix& to) {
  extattn_fixed_add(view(a.values, columns, rows), view(a.ranges, rows),
                    view(b.values, columns, rows), view(b.ranges, rows), view(to.ranges, rows),
                    view(to.values, columns, rows));
}

void rescale(const Matrix& matrix, size_t rows, size_t columns, float range, Values to, Band band) {
  auto result = view(to, columns, rows);
  extattn_fixed_rescale(view(matrix.values, columns, rows), view(matrix.ranges, rows), range,
                        band.offset, band.window, result, result);
}

float equalise_ranges(const Matrix& matrix, size_t rows, size_t columns) {
  float largest = std::numeric_limits<float>::min();
  for (size_t row = 0; row < rows; ++row) largest = std::max(largest, matrix.ranges[row]);
  const float range = 2 * largest;
  Range{0, rows}.in_steps(kChunkTokens, [&](Range chunk) {
    rescale(matrix.from(chunk.begin), chunk.size(), columns, range,
            matrix.values.from(chunk.begin));
  });
  std::fill_n(matrix.ranges, rows, range);
  return range;
}

}  // namespace extattn::runtime::fixed
