// What the C API's handle holds.
#pragma once

#include <memory>

#include "runtime/common/engine.h"
#include "runtime/threads/threads.h"

struct extattn_operator {
  extattn::runtime::Form form;
  bool weights_per_call = false;
  extattn::runtime::Threads threads;
  std::unique_ptr<extattn::runtime::Engine> engine;
};
