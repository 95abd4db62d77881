#include "pipelines/graph/network.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "pipelines/graph/passes.h"
#include "pipelines/timing/stopwatch.h"

namespace extattn::model {
namespace {

using runtime::Arena;
using runtime::Rows;
using runtime::Team;
using std::size_t;

// No batch is made so large that its tensors take more.
constexpr size_t kMostBatchFloats = size_t{1} << 24;

Graph fused(Graph graph, const Backend& backend) {
  bound_inputs(graph);
  fuse(graph, backend);
  return graph;
}

}  // namespace

Network::Network(Graph graph, WeightSource& weights, std::unique_ptr<Backend> backend)
    : backend_(std::move(backend)),
      graph_(fused(std::move(graph), *backend_)),
      plan_(graph_, backend_->traits().lanes) {
  const std::vector<size_t> wanted = find_wanted_rows(graph_);
  LayerLoader loader(*backend_, weights, graph_, plan_);
  for (const Layer& layer : graph_.layers) {
    const auto* const attention = std::get_if<op::Attention>(&layer.operation);
    const size_t all = graph_.tensors[layer.y].rows();
    const bool may_skip = layer.is_row_wise() || attention != nullptr;
    const size_t rows = may_skip ? wanted[layer.y] : all;
    steps_.push_back({loader.load(layer, rows), rows, may_skip && rows == all});
    if (attention != nullptr && attention->form.external)
      steps_.back().attention_offset = loader.memories().back().offset;

    const size_t work = count_multiply_adds(graph_, layer, all);
    summary_.multiply_adds += work;
    summary_.skipped_multiply_adds += work - count_multiply_adds(graph_, layer, rows);
    if (layer.stage == Stage::attention || layer.stage == Stage::mlp)
      summary_.block_multiply_adds += work;
  }
  embedding_factors_ = loader.embedding_factors();
  const TensorType& input = graph_.tensors[Graph::kInput];
  summary_.tokens = graph_.tensors[graph_.features].rows();
  summary_.memories = loader.memories();
  summary_.input_floats = input.rows() * input.channels;
  summary_.embedding_floats = graph_.tensors[graph_.embedding].channels;
  summary_.attention_floats = summary_.memories.empty() ? 0 : summary_.memories.back().end();
  summary_.parameters = loader.parameters();
}

size_t Network::most_images() const {
  return std::clamp<size_t>(kMostBatchFloats / (plan_.floats + summary_.input_floats), 1,
                            backend_->traits().most_images);
}

Network::Pass Network::lay_out(Arena& arena, size_t images, bool has_attention,
                               const Team& team) const {
  Pass pass{images, backend_->traits().is_device ? Team{} : team};
  size_t scratch = 0;
  for (const Step& step : steps_) {
    scratch =
        std::max(scratch, step.kernel->scratch_bytes(step.takes_batches ? images : 1, pass.team));
  }
  pass.tensors = arena.take(images, plan_.floats).data;
  if (has_attention) pass.attention = arena.take(1, summary_.attention_floats).data;
  pass.scratch = arena.take<std::byte>(1, scratch).data;
  return pass;
}

size_t Network::workspace_bytes(const Team& team) const {
  Arena measured;
  static_cast<void>(lay_out(measured, 1, false, team));
  return measured.bytes();
}

Rows<float> Network::rows_of(const Pass& pass, TensorId tensor, size_t image) const {
  const auto [offset, stride] = plan_.places[tensor];
  // No layer writes to the input, and a pass that is only measured never comes here.
  // NOLINTBEGIN(clang-analyzer-core.NullPointerArithm)
  float* const start = tensor == Graph::kInput ? const_cast<float*>(pass.input)
                                               : pass.tensors + (offset * pass.images);
  // NOLINTEND(clang-analyzer-core.NullPointerArithm)
  return Rows<float>{start, stride}.from(image * graph_.tensors[tensor].rows());
}

void Network::run_layer(const Pass& pass, const Layer& layer, const Step& step) const {
  const bool gives_attention = pass.attention != nullptr && step.attention_offset;
  const size_t images = step.takes_batches ? pass.images : 1;
  for (size_t first = 0; first < pass.images; first += images) {
    step.kernel->run({rows_of(pass, layer.x, first),
                      layer.other ? rows_of(pass, *layer.other, first) : Rows<float>{},
                      rows_of(pass, layer.y, first), images, images * step.rows, pass.scratch,
                      pass.team,
                      gives_attention ? pass.attention + *step.attention_offset : nullptr});
  }
}

void Network::copy_out(const Pass& pass, TensorId tensor, std::span<float> to) const {
  const size_t channels = graph_.tensors[tensor].channels;
  for (size_t image = 0; image < to.size() / channels; ++image)
    backend_->copy_out(rows_of(pass, tensor, image).data, to.subspan(image * channels, channels));
}

void Network::run(std::span<const float> images, const Results& results, Workspace& workspace,
                  const Team& team, StageSeconds* seconds) const {
  const size_t count = images.size() / summary_.input_floats;
  const bool has_attention = !results.attention.empty();
  Arena measured;
  static_cast<void>(lay_out(measured, count, has_attention, team));
  backend_->run(images, measured.bytes(), workspace, [&](const float* input, void* memory) {
    Arena arena(memory);
    Pass pass = lay_out(arena, count, has_attention, team);
    pass.input = input;
    timing::Stopwatch stopwatch;
    for (size_t i = 0; i < steps_.size(); ++i) {
      run_layer(pass, graph_.layers[i], steps_[i]);
      if (seconds == nullptr) continue;
      (*seconds)[static_cast<size_t>(graph_.layers[i].stage)] += stopwatch.seconds();
      stopwatch = {};
    }
    if (graph_.logits) copy_out(pass, *graph_.logits, results.logits);
    copy_out(pass, graph_.embedding, results.embeddings);
    if (has_attention) backend_->copy_out(pass.attention, results.attention);
  });
  for (size_t i = 0; !embedding_factors_.empty() && i < results.embeddings.size(); ++i)
    results.embeddings[i] *= embedding_factors_[i % embedding_factors_.size()];
}

}  // namespace extattn::model
