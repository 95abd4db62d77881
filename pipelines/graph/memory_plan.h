#pragma once

#include <cstddef>
#include <vector>

#include "pipelines/graph/graph.h"

namespace extattn::model {

// Where each tensor lies. Tensors whose lifetimes do not meet share memory.
struct MemoryPlan {
  struct Place {
    std::size_t offset;  // in floats, for one image. A batch multiplies it
    std::size_t stride;  // of the rows
  };

  // Rows are padded to whole vectors of `lanes` where no layer needs them dense. The padding may
  // hold anything. A tensor past the limit is refused.
  MemoryPlan(const Graph& graph, std::size_t lanes);

  std::vector<Place> places;  // the input has only a stride
  std::size_t floats = 0;
};

}  // namespace extattn::model
