#include "python/bindings/model_reader.h"

#include <extattn/classifier.h>

#include <array>
#include <climits>
#include <exception>
#include <span>

#include "python/bindings/status.h"

namespace extattn::python {
namespace {

namespace nb = nanobind;

struct Contents {
  nb::dict metadata;
  nb::dict tensors;
  std::exception_ptr failure;
};

// No exception may cross the C API.
template <typename Add>
int add_to(void* context, const Add& add) {
  Contents& contents = *static_cast<Contents*>(context);
  try {
    add(contents);
    return 0;
  } catch (...) {
    contents.failure = std::current_exception();
    return 1;
  }
}

int add_metadata(void* context, const char* key, const char* value) {
  return add_to(context, [&](Contents& contents) { contents.metadata[key] = value; });
}

int add_tensor(void* context, const char* name, const size_t* shape, size_t rank,
               const float* values) {
  return add_to(context, [&](Contents& contents) {
    nb::list extents;
    size_t bytes = sizeof(float);
    for (const size_t extent : std::span(shape, rank)) {
      extents.append(extent);
      bytes *= extent;
    }
    const nb::object copy = nb::steal(PyByteArray_FromStringAndSize(
        reinterpret_cast<const char*>(values), static_cast<Py_ssize_t>(bytes)));
    if (!copy.is_valid() || PyErr_CheckSignals() != 0) throw nb::python_error();
    contents.tensors[name] = nb::make_tuple(extents, copy);
  });
}

nb::tuple read_model(const nb::bytes& path) {
  Contents contents;
  const extattn_model_visitor visitor{&contents, add_metadata, add_tensor};
  const extattn_status status = extattn_read_model(path.c_str(), &visitor);
  if (contents.failure) std::rethrow_exception(contents.failure);
  throw_unless_ok(status);
  return nb::make_tuple(contents.metadata, contents.tensors);
}

nb::bytes find_model(const nb::bytes& model) {
  std::array<char, PATH_MAX> path{};
  throw_unless_ok(extattn_find_model(model.c_str(), path.data(), path.size()));
  return nb::bytes(path.data());
}

}  // namespace

void define_model_reader(nb::module_& module) {
  module.def("find_model", find_model, nb::arg("model"));
  module.def("read_model", read_model, nb::arg("path"),
             "The metadata that a model file would hold, and each tensor's shape and f32 bytes.");
}

}  // namespace extattn::python
