// Each normalisation as the steps of algorithm/external_attention.h. Every target follows these.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "generators/plan/constants.h"

namespace extattn {

struct Steps {
  enum class First : std::uint8_t { none, unit_rows, row_softmax };

  First first;
  bool has_column_step;
  bool ends_with_rows;
  float column_floor = kNoFloor;
  float row_floor = kNoFloor;
  float row_eps = 0;  // the exp of that
};

struct Normalisation {
  const char* name;
  Steps (*steps)(float log_eps);
};

// In the order of extattn_norm.
inline constexpr std::array<Normalisation, 5> kNormalisations{{
    // The floor is far below these logits, and far above kNoLogit once it is scaled like them.
    {"l2_softmax", [](float) { return Steps{Steps::First::unit_rows, true, false, -1e4F}; }},
    {"softmax_l1",
     [](float floor) { return Steps{Steps::First::none, true, true, kNoFloor, floor}; }},
    {"slot_softmax_l1",
     [](float floor) { return Steps{Steps::First::row_softmax, true, false, floor}; }},
    {"softmax", [](float) { return Steps{Steps::First::none, true, false}; }},
    {"slot_softmax", [](float) { return Steps{Steps::First::none, false, true}; }},
}};

inline constexpr auto kNormNames = [] {
  std::array<const char*, kNormalisations.size()> names{};
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = kNormalisations[i].name;
  return names;
}();

inline Steps steps_of(std::size_t norm, double eps) {
  Steps steps = kNormalisations[norm].steps(eps > 0 ? static_cast<float>(std::log(eps)) : kNoFloor);
  steps.row_eps = std::exp(steps.row_floor);
  return steps;
}

// What a CPU keeps between the passes. Logits serve any steps, and exps save an exponential.
enum class Kept : std::uint8_t { logits, unit_exps, column_exps, softmax_exps };
inline constexpr std::array kKeptNames{"logits", "unit_exps", "column_exps", "softmax_exps"};

constexpr Kept kept_for(const Steps& steps) {
  using enum Steps::First;
  // With an eps of 1e-12 or more, an exp that is too small to keep cannot matter.
  const auto is_moderate = [](float floor) { return floor >= -27.7F && floor <= 27.7F; };
  if (!steps.has_column_step) {
    const bool is_softmax =
        steps.first == none && steps.ends_with_rows && steps.row_floor == kNoFloor;
    return is_softmax ? Kept::softmax_exps : Kept::logits;
  }
  if (steps.ends_with_rows && !is_moderate(steps.row_floor)) return Kept::logits;
  if (steps.first == none) return Kept::column_exps;
  if (steps.first == unit_rows) return Kept::unit_exps;
  const bool is_softmax = steps.first == row_softmax && is_moderate(steps.column_floor);
  return is_softmax ? Kept::softmax_exps : Kept::logits;
}

// Whether the second pass then divides each token's weights by their sum.
constexpr bool divides_rows(const Steps& steps) {
  return steps.has_column_step && steps.ends_with_rows && kept_for(steps) != Kept::logits;
}

}  // namespace extattn
