#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pipelines/graph/backend.h"
#include "pipelines/graph/memory_plan.h"

namespace extattn::model {

// A layer with External Attention.
struct Memory {
  std::size_t block;  // counts the layers of attention before it
  TensorType tokens;
  std::size_t heads;
  std::size_t slots;   // of each head
  std::size_t offset;  // of its [rows, heads, slots] among an image's attention weights
  std::vector<float> value_lengths;  // [heads, slots]

  [[nodiscard]] std::size_t end() const { return offset + (tokens.rows() * heads * slots); }
};

// Reads each layer's weights, and makes its kernel. Layers must come in their order.
class LayerLoader final : WeightSource {
 public:
  LayerLoader(Backend& backend, WeightSource& weights, const Graph& graph, const MemoryPlan& plan)
      : backend_(&backend), weights_(&weights), graph_(&graph), plan_(&plan) {}

  // `rows` counts those of its result that are wanted.
  std::unique_ptr<Kernel> load(const Layer& layer, std::size_t rows);

  [[nodiscard]] const std::vector<Memory>& memories() const { return memories_; }
  [[nodiscard]] std::size_t parameters() const { return parameters_; }

  // What the embedding has been divided by, if by anything.
  [[nodiscard]] const std::vector<float>& embedding_factors() const { return embedding_factors_; }

 private:
  struct Site {
    TensorType x;
    TensorType y;
    std::size_t x_stride;
    std::size_t y_stride;
    std::size_t rows;
  };

  [[nodiscard]] bool has(const std::string& name) const override { return weights_->has(name); }
  std::vector<float> take(const std::string& name, const Shape& shape) override;

  LoadedFilters load_filters(const op::Filters& filters);
  KeptTaps keep(const RowTaps& taps);

  std::unique_ptr<Kernel> load(const op::Convolution& convolution, const Site& site);
  std::unique_ptr<Kernel> load(const op::Attention& attention, const Site& site);
  std::unique_ptr<Kernel> load(const op::LayerNorm& norm, const Site& site);
  std::unique_ptr<Kernel> load(const op::Add& add, const Site& site);
  std::unique_ptr<Kernel> load(const op::Blend& blend, const Site& site);
  std::unique_ptr<Kernel> load(const op::Max& max, const Site& site);
  std::unique_ptr<Kernel> load(const op::Mean& mean, const Site& site);
  std::unique_ptr<Kernel> load(const op::Excite& excite, const Site& site);
  std::unique_ptr<Kernel> load(const op::Concatenate& concatenate, const Site& site);

  Backend* backend_;
  WeightSource* weights_;
  const Graph* graph_;
  const MemoryPlan* plan_;
  std::map<std::string, std::vector<float>> rescaled_;  // by a norm, for the layer that reads it
  std::size_t blocks_ = 0;
  std::vector<Memory> memories_;
  std::size_t parameters_ = 0;
  std::vector<float> embedding_factors_;
};

}  // namespace extattn::model
