// Each family of networks as a graph. docs/formats.md defines them.
#pragma once

#include <string>

#include "pipelines/graph/builder.h"
#include "pipelines/model/config.h"
#include "pipelines/model/weights.h"

namespace extattn::model {

// A backbone's layers are found from the names and shapes of its weights, and none is taken.
Graph build_graph(const Config& config, Weights& weights);

Graph build_transformer(const Config& config);
Graph build_cnn(const Config& config, const Backbone& backbone, Weights& weights);

// Attention and an MLP, each added to x.
TensorId add_block(Builder& builder, TensorId x, const BlockConfig& block, const Naming& name,
                   float norm_eps);

// Named PREFIX.0, PREFIX.1 and so on.
TensorId add_blocks(Builder& builder, TensorId x, const std::vector<BlockConfig>& blocks,
                    const std::string& prefix, float norm_eps);

}  // namespace extattn::model
