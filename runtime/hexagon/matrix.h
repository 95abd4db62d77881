// Matrices in fixed point: see generators/algorithm/fixed_point.h.
#pragma once

#include <fixed_kernels.h>

#include <cstdint>

#include "generators/plan/constants.h"
#include "runtime/common/view.h"
#include "runtime/threads/team.h"

namespace extattn::runtime::fixed {

using Values = Rows<std::int32_t>;

struct Matrix {
  Values values;
  float* ranges = nullptr;  // for each row

  [[nodiscard]] Matrix from(size_t row, size_t column = 0) const {
    return {values.from(row, column), ranges + row};
  }
};

// A chunk of tokens as a product takes them.
struct Bytes {
  Rows<std::uint8_t> values;
  float* steps = nullptr;
  float* offsets = nullptr;
  std::int32_t* coarse = nullptr;  // how many of each token's values got few steps
};

// The values that make one vector of bytes.
inline constexpr size_t kVectorBytes = 4 * size_t{kFixedLanes};

// With the padding that kernels need. They may work on whole vectors from any column.
Values take_values(Arena& arena, size_t rows, size_t columns);
Matrix take_matrix(Arena& arena, size_t rows, size_t columns);

// A padded row of kMostFixedTerms.
const std::int32_t* zeros();

template <typename From, typename To>
void copy(Rows<From> from, Rows<To> to, size_t rows, size_t columns) {
  static_assert(sizeof(From) == sizeof(To));
  const size_t bytes = columns * sizeof(To);
  const auto copy_as = [&]<typename Unit>(auto kernel, Unit) {
    const auto units = [&](auto matrix) {
      const Rows<const Unit> same{reinterpret_cast<const Unit*>(matrix.data),
                                  matrix.stride * sizeof(To) / sizeof(Unit)};
      return view(same, bytes / sizeof(Unit), rows);
    };
    kernel(units(from), units(to));
  };
  // A row of less than a vector is the scalar unit's, whose widest loads must be aligned.
  const size_t offsets = reinterpret_cast<std::uintptr_t>(from.data) |
                         reinterpret_cast<std::uintptr_t>(to.data) |
                         ((from.stride | to.stride | columns) * sizeof(To));
  if (bytes < kVectorBytes && offsets % sizeof(std::uint64_t) == 0) {
    copy_as(extattn_fixed_copy_double_words, std::uint64_t{});
  } else {
    copy_as(extattn_fixed_copy, std::uint8_t{});
  }
}

// These take at most kChunkTokens rows.

// Where `matrix` holds the bits of floats.
void from_floats(const Matrix& matrix, size_t rows, size_t columns);

// False if outliers left most of some token's values too few steps.
[[nodiscard]] bool quantise(const Matrix& matrix, size_t rows, size_t columns, const Bytes& bytes);

// `to` is aligned, and is neither operand. A negative range in b subtracts that row.
void add(const Matrix& a, const Matrix& b, size_t rows, size_t columns, const Matrix& to);

// Which columns of each row take part: those within `window` of the row's index less `offset`.
struct Band {
  std::int32_t offset = 0;
  std::int32_t window = INT32_MAX;
};
void rescale(const Matrix& matrix, size_t rows, size_t columns, float range, Values to,
             Band band = {});

// Gives all the rows one range, and returns it. It is infinite if any row's was.
float equalise_ranges(const Matrix& matrix, size_t rows, size_t columns);

}  // namespace extattn::runtime::fixed
