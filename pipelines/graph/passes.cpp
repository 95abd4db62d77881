#include "pipelines/graph/passes.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

namespace extattn::model {
namespace {

using std::size_t;

// Calls join(producer, consumer) wherever a layer is the only reader of its first input. If that
// gives a layer, it takes the place of both.
template <typename Join>
void join_pairs(Graph& graph, const Join& join) {
  std::vector<size_t> readers(graph.tensors.size());
  for (const Layer& layer : graph.layers) {
    ++readers[layer.x];
    if (layer.other) ++readers[*layer.other];
  }
  std::vector<const Layer*> producers(graph.tensors.size());
  std::vector<bool> is_gone(graph.tensors.size());
  for (Layer& layer : graph.layers) {
    const Layer* const producer = producers[layer.x];
    producers[layer.y] = &layer;
    if (producer == nullptr || producer->other || readers[layer.x] > 1 || graph.is_output(layer.x))
      continue;
    if (std::optional<Operation> joined = join(producer->operation, layer.operation)) {
      is_gone[layer.x] = true;
      layer.operation = std::move(*joined);
      layer.x = producer->x;
    }
  }
  std::erase_if(graph.layers, [&](const Layer& layer) { return is_gone[layer.y]; });
}

std::optional<Operation> with_residual(const Backend& backend, Operation first, Activation then) {
  if (auto* const convolution = std::get_if<op::Convolution>(&first)) {
    op::Filters& filters = convolution->filters;
    if (filters.activation != Activation::none || filters.groups > 1) return std::nullopt;
    filters.activation = then;
    return first;
  }
  auto* const attention = std::get_if<op::Attention>(&first);
  if (attention == nullptr || then != Activation::none || !backend.adds_residual(attention->form))
    return std::nullopt;
  attention->form.adds_residual = true;
  return first;
}

// GELU is left out, since the outliers of the transformers that use it are better rotated.
float least_after(Activation activation) {
  if (activation == Activation::relu) return 0;
  if (activation == Activation::hardswish) return -0.375F;
  return activation == Activation::silu ? -0.2785F : kNoBound;
}

}  // namespace

void bound_inputs(Graph& graph) {
  std::vector<float> least(graph.tensors.size(), kNoBound);
  for (Layer& layer : graph.layers) {
    Operation& operation = layer.operation;
    if (auto* const convolution = std::get_if<op::Convolution>(&operation)) {
      convolution->filters.least_input = least[layer.x];
      least[layer.y] = least_after(convolution->filters.activation);
    } else if (const auto* const add = std::get_if<op::Add>(&operation)) {
      least[layer.y] = least_after(add->activation);
    } else if (std::holds_alternative<op::Max>(operation) ||
               std::holds_alternative<op::Mean>(operation) ||
               std::holds_alternative<op::Excite>(operation)) {
      least[layer.y] = least[layer.x];
    }
  }
}

void fuse(Graph& graph, const Backend& backend) {
  join_pairs(graph, [&](const Operation& first, const Operation& second) {
    const auto* const add = std::get_if<op::Add>(&second);
    return add != nullptr ? with_residual(backend, first, add->activation) : std::nullopt;
  });
  join_pairs(graph, [&](const Operation& first, const Operation& second) {
    const auto* const producer = std::get_if<op::Convolution>(&first);
    const auto* const consumer = std::get_if<op::Convolution>(&second);
    const bool joins = producer != nullptr && consumer != nullptr && !producer->producer &&
                       producer->filters.is_pointwise() &&
                       producer->filters.activation != Activation::none &&
                       backend.takes_producer(consumer->filters);
    return joins ? std::optional<Operation>(op::Convolution{consumer->filters, producer->filters})
                 : std::nullopt;
  });
}

std::vector<size_t> find_wanted_rows(const Graph& graph) {
  std::vector<size_t> wanted(graph.tensors.size());
  wanted[graph.embedding] = wanted[graph.logits.value_or(graph.embedding)] = 1;
  for (const Layer& layer : graph.layers | std::views::reverse) {
    for (const TensorId input : {layer.x, layer.other.value_or(layer.x)}) {
      size_t rows = layer.is_row_wise() ? wanted[layer.y] : graph.tensors[input].rows();
      if (const auto* const mean = std::get_if<op::Mean>(&layer.operation)) rows = mean->rows.end;
      wanted[input] = std::max(wanted[input], rows);
    }
  }
  return wanted;
}

size_t count_multiply_adds(const Graph& graph, const Layer& layer, size_t rows) {
  const TensorType& x = graph.tensors[layer.x];
  if (const auto* const attention = std::get_if<op::Attention>(&layer.operation)) {
    // The other tokens are only keys and values.
    const size_t queries = rows == 1 && !attention->form.external ? 1 : x.rows();
    return (queries * attention->form.multiply_adds_per_token(x.tokens())) +
           ((x.rows() - queries) * 2 * x.channels * x.channels);
  }
  const auto* const convolution = std::get_if<op::Convolution>(&layer.operation);
  if (convolution == nullptr) return 0;
  const auto each = [](const op::Filters& filters) {
    return filters.shape.out_channels * filters.depth();
  };
  const size_t produced = convolution->producer ? each(*convolution->producer) : 0;
  return layer.is_row_wise()
             ? rows * (each(convolution->filters) + produced)
             : (graph.tensors[layer.y].rows() * each(convolution->filters)) + (x.rows() * produced);
}

}  // namespace extattn::model
