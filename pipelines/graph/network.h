#pragma once

#include <array>
#include <cstddef>
#include <extattn/extattn.hpp>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "pipelines/graph/layer_loader.h"

namespace extattn::model {

using StageSeconds = std::array<double, kStageNames.size()>;

// A graph that is ready to run: from standardised images to embeddings and logits.
class Network {
 public:
  Network(Graph graph, WeightSource& weights, std::unique_ptr<Backend> backend);

  // Each is for one image.
  struct Summary {
    std::size_t tokens;  // that are pooled
    std::vector<Memory> memories;
    std::size_t input_floats;
    std::size_t embedding_floats;
    std::size_t attention_floats;
    std::size_t parameters;
    std::size_t multiply_adds;
    std::size_t block_multiply_adds;
    std::size_t skipped_multiply_adds;  // for tokens that the head never reads
  };
  [[nodiscard]] const Summary& summary() const { return summary_; }

  // A larger batch would be no faster.
  [[nodiscard]] std::size_t most_images() const;

  // Each has a row for each image, or is empty if it is not wanted.
  struct Results {
    std::span<float> logits;
    std::span<float> embeddings;
    std::span<float> attention;  // only for a single image
  };

  // `images` is [images, height, width, colour]. An image's results do not depend on the rest of
  // its batch. On a CPU, each stage's time is added to `seconds`.
  void run(std::span<const float> images, const Results& results, Workspace& workspace,
           const runtime::Team& team, StageSeconds* seconds = nullptr) const;

  [[nodiscard]] std::size_t workspace_bytes(const runtime::Team& team) const;

 private:
  struct Step {
    std::unique_ptr<Kernel> kernel;
    std::size_t rows;  // of each image's result, that are wanted
    bool takes_batches;
    std::optional<std::size_t> attention_offset;
  };

  // Where everything lies in one run.
  struct Pass {
    std::size_t images;
    runtime::Team team;
    const float* input;
    float* tensors;
    float* attention;
    void* scratch;
  };

  [[nodiscard]] Pass lay_out(runtime::Arena& arena, std::size_t images, bool has_attention,
                             const runtime::Team& team) const;
  [[nodiscard]] runtime::Rows<float> rows_of(const Pass& pass, TensorId tensor,
                                             std::size_t image) const;
  void run_layer(const Pass& pass, const Layer& layer, const Step& step) const;
  void copy_out(const Pass& pass, TensorId tensor, std::span<float> to) const;

  std::unique_ptr<Backend> backend_;
  Graph graph_;
  MemoryPlan plan_;
  std::vector<Step> steps_;  // for each layer
  std::vector<float> embedding_factors_;
  Summary summary_{};
};

}  // namespace extattn::model
