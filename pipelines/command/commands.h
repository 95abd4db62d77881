#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/api/hardware.h"

namespace extattn::command {

enum ExitStatus : unsigned char { kDone = 0, kSomeInputFailed = 1, kWrongUsage = 2 };

struct Options {
  std::vector<std::string> inputs;
  std::string model;
  bool model_given = false;
  std::string labels;
  std::size_t size = 0;
  std::string maps;
  std::size_t slot_images = 3;
  bool all_slots = false;
  std::size_t top = 5;
  std::optional<double> min_probability;
  bool full_decode = false;
  int threads = 0;
  double seconds = 0.5;
  runtime::Hardware hardware;
  bool json = false;
  bool csv = false;
};

// Of one of the models that come with extattn.
std::string bundled_model(std::string_view name);

ExitStatus classify(const Options& options);
ExitStatus embed(const Options& options);
ExitStatus eval(const Options& options);
ExitStatus bench(const Options& options);
ExitStatus info(const Options& options);

}  // namespace extattn::command
