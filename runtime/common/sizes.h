// Arithmetic on sizes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace extattn::runtime {

using std::size_t;

constexpr size_t divide_up(size_t value, size_t step) { return (value + step - 1) / step; }
constexpr size_t round_up(size_t value, size_t step) { return divide_up(value, step) * step; }

// These stick at SIZE_MAX, so one test at the end finds an overflow anywhere before it.
constexpr size_t saturating_add(size_t a, size_t b) {
  size_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

constexpr size_t saturating_multiply(size_t a, size_t b) {
  size_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

}  // namespace extattn::runtime
