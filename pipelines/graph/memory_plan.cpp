#include "pipelines/graph/memory_plan.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <string>

#include "pipelines/error.h"
#include "runtime/common/memory.h"

namespace extattn::model {
namespace {

using std::size_t;

// A small file could otherwise ask for any amount of memory.
constexpr size_t kMaxTensorValues = size_t{1} << 28;

// The input that has y's layout, if there is one.
std::optional<TensorId> twin_of(const Layer& layer) {
  if (std::holds_alternative<op::Excite>(layer.operation)) return layer.x;
  return layer.has_residual() ? layer.other : std::nullopt;
}

std::vector<bool> find_dense(const Graph& graph) {
  std::vector<bool> is_dense(graph.tensors.size());
  is_dense[Graph::kInput] = true;
  for (const Layer& layer : graph.layers) {
    if (std::holds_alternative<op::Attention>(layer.operation))
      is_dense[layer.x] = is_dense[layer.y] = true;
  }
  // Twins form trees, so one pass reaches each root and another each leaf.
  const auto share = [&](const Layer& layer) {
    if (const auto twin = twin_of(layer); twin && (is_dense[*twin] || is_dense[layer.y]))
      is_dense[*twin] = is_dense[layer.y] = true;
  };
  std::ranges::for_each(graph.layers | std::views::reverse, share);
  std::ranges::for_each(graph.layers, share);
  return is_dense;
}

// `taken` maps the start of each block that is in use to its end.
size_t first_gap(const std::map<size_t, size_t>& taken, size_t floats) {
  size_t offset = 0;
  for (const auto& [start, end] : taken) {
    if (start - offset >= floats) break;
    offset = end;
  }
  return offset;
}

}  // namespace

MemoryPlan::MemoryPlan(const Graph& graph, size_t lanes) {
  const std::vector<bool> is_dense = find_dense(graph);
  for (const TensorType& type : graph.tensors)
    places.push_back({0, runtime::round_up(type.channels, is_dense[places.size()] ? 1 : lanes)});

  // Null for what is never freed.
  std::vector<const Layer*> last_reader(graph.tensors.size());
  for (const Layer& layer : graph.layers) {
    for (const TensorId input : {layer.x, layer.other.value_or(layer.x)}) {
      if (input != Graph::kInput && !graph.is_output(input)) last_reader[input] = &layer;
    }
  }

  std::map<size_t, size_t> taken;
  for (const Layer& layer : graph.layers) {
    Place& place = places[layer.y];
    const TensorType& type = graph.tensors[layer.y];
    if (runtime::saturating_multiply(type.rows(), type.channels) > kMaxTensorValues) {
      throw Error("a layer makes more than " + std::to_string(kMaxTensorValues) + " values",
                  EXTATTN_UNSUPPORTED);
    }
    const auto twin = twin_of(layer);
    const bool is_in_place = twin && last_reader[*twin] == &layer && layer.other != layer.x;
    if (is_in_place) {
      place.offset = places[*twin].offset;
    } else {
      const size_t size =
          runtime::round_up(type.rows() * place.stride, runtime::kCacheLine / sizeof(float));
      place.offset = first_gap(taken, size);
      floats = std::max(floats, taken[place.offset] = place.offset + size);
    }
    for (const TensorId input : {layer.x, layer.other.value_or(layer.x)}) {
      if (last_reader[input] == &layer && !(is_in_place && input == twin))
        taken.erase(places[input].offset);
    }
  }
}

}  // namespace extattn::model
