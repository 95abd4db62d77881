// What is done to a graph before its weights are loaded.
#pragma once

#include <cstddef>
#include <vector>

#include "pipelines/graph/backend.h"
#include "pipelines/graph/graph.h"

namespace extattn::model {

// Joins layers that the backend can run as one, so that what lies between them is never stored.
void fuse(Graph& graph, const Backend& backend);

// Tells each convolution the least value that it can meet, where an activation bounds that.
void bound_inputs(Graph& graph);

// For each tensor, how many of its first rows anything reads. A head that reads only the class
// token so saves most of the last block.
std::vector<std::size_t> find_wanted_rows(const Graph& graph);

// Of one image, where only the first `rows` of the layer's result are wanted.
std::size_t count_multiply_adds(const Graph& graph, const Layer& layer, std::size_t rows);

}  // namespace extattn::model
