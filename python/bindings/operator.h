// An operator of the C API, with the checks that need to know an array's shape, type or place.
#pragma once

#include <extattn/extattn.h>

#include <array>
#include <extattn/extattn.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "python/bindings/arrays.h"
#include "python/bindings/openmp_pool.h"

namespace extattn::python {

// The fields of extattn_weights, in order.
inline constexpr size_t kWeights = 10;

struct WeightSpec {
  std::string name;
  std::string axes;
  Extents shape;
};

// What `extattn._form` works out from the options and the memories' shapes.
struct Config {
  extattn_hybrid_config c{};  // with no pointers
  bool hybrid = false;
  extattn_precision precision = EXTATTN_F32;
  double eps = 0;
  std::optional<size_t> window;
  std::array<WeightSpec, kWeights> weights;
};

struct CallShapes {
  Shape x;
  bool channels_first = false;
  std::optional<Shape> mask;
  std::optional<Shape> active_slots;
};

// Whatever is absent is None.
struct CallObjects {
  nb::handle x;
  bool channels_first = false;
  nb::handle mask;
  nb::handle active_slots;
  nb::handle weights;  // a list in the order of extattn_weights
  float dropout = 0;
  uint64_t seed = 0;
  nb::handle column_logsumexp = nb::none();
};

class Operator {
 public:
  // With None for `weights`, each call brings them.
  Operator(Config config, nb::handle weights, int threads, const std::optional<std::string>& target,
           Gpu gpu, uintptr_t openmp);

  // On the host, into NumPy arrays unless `out` is given.
  [[nodiscard]] nb::object call(const CallObjects& objects, nb::handle out, bool return_attention,
                                bool return_used_slots) const;

  // Into the caller's arrays. On a GPU, `allocate` gives an array of so many bytes.
  void run(const CallObjects& objects, nb::handle y, nb::handle attention, nb::handle used_slots,
           nb::handle allocate, uintptr_t stream) const;

  // The gradients are those of x and of the first four weights.
  void run_backward(const CallObjects& objects, nb::handle of_y, const nb::list& gradients,
                    nb::handle allocate, uintptr_t stream) const;

  // For the hybrid block.
  void split(nb::handle x, nb::handle low, nb::handle high, uintptr_t stream) const;

 private:
  class Call;

  [[nodiscard]] extattn_call measure(const CallShapes& shapes) const;
  void check_x(Shape x, bool channels_first) const;
  [[nodiscard]] bool is_per_sample(Shape mk) const;
  void check_weight(size_t index, Shape found, std::optional<int64_t> samples) const;
  extattn_weights take_weights(nb::handle objects, std::optional<int64_t> batch, Gpu gpu,
                               std::array<Input, kWeights>& arrays) const;
  [[nodiscard]] extattn::Operator create(nb::handle weights, extattn_options options) const;

  Config config_;
  Gpu gpu_;
  NumpyAllocator numpy_;
  OpenMpPool openmp_;
  extattn::Operator op_;
};

}  // namespace extattn::python
