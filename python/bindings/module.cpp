// extattn._native. Its signatures are repeated for type checkers in _native.pyi.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/classifier.h"
#include "python/bindings/gil.h"
#include "python/bindings/model_reader.h"
#include "python/bindings/operator.h"
#include "python/bindings/snapshot.h"

namespace extattn::python {
namespace {

using nb::literals::operator""_a;

std::vector<std::string> targets() {
  std::vector<std::string> names;
  for (size_t i = 0; const char* name = extattn_target_name(i); ++i) {
    if (extattn_target_runs_here(name) != 0) names.emplace_back(name);
  }
  return names;
}

// From an extattn._form.Config.
Config read_config(nb::handle given) {
  const auto size = [&](const char* name) { return nb::cast<size_t>(given.attr(name)); };
  Config config;
  config.c = {.ea = {.channels = size("channels"),
                     .slots = size("slots"),
                     .norm = static_cast<extattn_norm>(size("norm")),
                     .heads = size("heads"),
                     .head_mode = static_cast<extattn_head_mode>(size("head_mode")),
                     .out_channels = size("out_channels"),
                     .scale_by_tokens = nb::cast<bool>(given.attr("scale_by_tokens")) ? 1 : 0},
              .sa = {.channels = size("channels"), .heads = size("sa_heads")},
              .over = static_cast<extattn_low_pass>(size("over")),
              .grid_height = size("grid_height"),
              .grid_width = size("grid_width")};
  config.hybrid = config.c.sa.heads > 0;
  config.precision = static_cast<extattn_precision>(size("precision"));
  config.eps = nb::cast<double>(given.attr("eps"));
  config.window = nb::cast<std::optional<size_t>>(given.attr("window"));
  for (size_t i = 0; i < kWeights; ++i) {
    const nb::object spec = given.attr("weights")[i];
    config.weights[i] = {nb::cast<std::string>(spec.attr("name")),
                         nb::cast<std::string>(spec.attr("axes")),
                         nb::cast<Extents>(spec.attr("shape"))};
  }
  return config;
}

void construct(Operator* self, nb::handle config, nb::handle weights, int threads,
               const std::optional<std::string>& target, Gpu gpu, uintptr_t openmp) {
  new (self) Operator(read_config(config), weights, threads, target, gpu, openmp);
}

nb::object call(const Operator& op, nb::handle x, nb::handle mask, nb::handle active_slots,
                bool channels_first, nb::handle out, bool return_attention,
                bool return_used_slots) {
  return op.call({x, channels_first, mask, active_slots, nb::none()}, out, return_attention,
                 return_used_slots);
}

nb::object call_with(const Operator& op, nb::handle weights, nb::handle x, nb::handle mask,
                     nb::handle active_slots, bool channels_first, nb::handle out,
                     bool return_attention, bool return_used_slots) {
  return op.call({x, channels_first, mask, active_slots, weights}, out, return_attention,
                 return_used_slots);
}

// From what extattn.torch.launch gives for both passes.
CallObjects read_inputs(const nb::tuple& inputs) {
  return {.x = inputs[1],
          .channels_first = nb::cast<bool>(inputs[4]),
          .mask = inputs[2],
          .active_slots = inputs[3],
          .weights = inputs[0],
          .dropout = nb::cast<float>(inputs[5]),
          .seed = nb::cast<uint64_t>(inputs[6]),
          .column_logsumexp = inputs[7]};
}

void run(const Operator& op, const nb::tuple& inputs, nb::handle y, nb::handle attention,
         nb::handle used_slots, nb::handle allocate, uintptr_t stream) {
  op.run(read_inputs(inputs), y, attention, used_slots, allocate, stream);
}

void run_backward(const Operator& op, const nb::tuple& inputs, nb::handle of_y,
                  const nb::list& gradients, nb::handle allocate, uintptr_t stream) {
  op.run_backward(read_inputs(inputs), of_y, gradients, allocate, stream);
}

void define(nb::module_& module) {
  // Cached operators live until the process ends.
  nb::set_leak_warnings(false);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(park_threads_that_python_ends));
  module.def("version", extattn_version);
  module.def("targets", targets, "The names of the targets that can run here, the CPU's first.");
  define_classifier(module);
  define_model_reader(module);
  nb::class_<Operator>(module, "Operator")
      .def("__init__", construct, "config"_a, "weights"_a.none(), "threads"_a, "target"_a.none(),
           "gpu"_a.none(), "openmp"_a = 0)
      .def("__call__", call, "x"_a.none(), nb::kw_only(), "mask"_a = nb::none(),
           "active_slots"_a = nb::none(), "channels_first"_a = false, "out"_a = nb::none(),
           "return_attention"_a = false, "return_used_slots"_a = false)
      .def("_call_with", call_with, "weights"_a, "x"_a.none(), "mask"_a.none(),
           "active_slots"_a.none(), "channels_first"_a, "out"_a.none(), "return_attention"_a,
           "return_used_slots"_a)
      .def("_run", run, "inputs"_a, "y"_a, "attention"_a.none(), "used_slots"_a.none(),
           "allocate"_a.none(), "stream"_a)
      .def("_split", &Operator::split)
      .def("_run_backward", run_backward, "inputs"_a, "of_y"_a, "gradients"_a, "allocate"_a.none(),
           "stream"_a);
  nb::class_<Snapshot>(module, "Snapshot").def(nb::init<nb::list>()).def("holds", &Snapshot::holds);
}

}  // namespace
}  // namespace extattn::python

// NOLINTNEXTLINE: the macro's own code.
NB_MODULE(_native, module) { extattn::python::define(module); }
