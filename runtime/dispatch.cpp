#include "runtime/dispatch.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <iterator>

namespace extattn::runtime {
namespace {

static_assert(std::ranges::all_of(kTargets, [](const Target& target) {
  return std::ranges::all_of(target.tiles, [&](const TileKernels& tile) {
    return kRowGroup % tile.rows == 0 && tile.columns % target.lanes == 0;
  });
}));

const Target* find_target(const char* name) {
  const auto* found = std::ranges::find_if(kTargets, [&](const Target& target) {
    return name == nullptr ? target.runs_here() : std::strcmp(name, target.name) == 0;
  });
  return found == std::end(kTargets) ? nullptr : found;
}

Status fail_unknown_target(const char* name) {
  std::array<char, 128> known{};
  for (const Target& target : kTargets) {
    const size_t length = std::strlen(known.data());
    std::snprintf(&known[length], known.size() - length, "%s%s", length == 0 ? "" : ", ",
                  target.name);
  }
  return fail(EXTATTN_INVALID_ARGUMENT, "target must be one of %s, not \"%s\"", known.data(), name);
}

}  // namespace

Status choose_target(const char* name, const Target*& target) {
  target = find_target(name);
  if (target == nullptr) return fail_unknown_target(name);
  if (!target->runs_here()) {
    return fail(EXTATTN_UNSUPPORTED, "this CPU cannot run target \"%s\"", name);
  }
  return EXTATTN_OK;
}

const TileKernels& choose_tile(const Target& target, size_t columns, size_t rows) {
  const auto cost = [&](const TileKernels& tile) {
    const size_t vectors = tile.columns / target.lanes;
    // Cores issue as many loads as multiply-adds, and a step of the loop costs about one more.
    const size_t step = std::max(tile.rows * vectors, tile.rows + vectors) + 1;
    return divide_up(columns, tile.columns) * divide_up(rows, tile.rows) * step;
  };
  return *std::ranges::min_element(target.tiles, {}, cost);
}

}  // namespace extattn::runtime

const char* extattn_target_name(size_t index) {
  using extattn::runtime::kTargets;
  return index < std::size(kTargets) ? kTargets[index].name : nullptr;
}

int extattn_target_runs_here(const char* name) {
  const auto* target = name != nullptr ? extattn::runtime::find_target(name) : nullptr;
  return target != nullptr && target->runs_here() ? 1 : 0;
}
