#pragma once

#include <nanobind/nanobind.h>

namespace extattn::python {

void define_model_reader(nanobind::module_& module);

}  // namespace extattn::python
