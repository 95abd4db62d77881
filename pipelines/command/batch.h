// Classifies many files at once.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "pipelines/command/commands.h"
#include "pipelines/image/find_images.h"
#include "pipelines/model/classifier.h"

namespace extattn::command {

struct Outcome {
  std::vector<model::Prediction> top;
  std::vector<float> embedding;
  std::string error;
  std::vector<std::string> maps;

  [[nodiscard]] bool failed() const { return !error.empty(); }
};

// Both are called with the index of an entry.
struct Handlers {
  // In order, and never twice at once.
  std::function<void(std::size_t, const Outcome&)> report;
  bool report_prints = false;
  bool embeds = false;  // in place of classifying

  // If it is given: on any thread, with the attention weights. It gives the files that it wrote.
  std::function<std::vector<std::string>(std::size_t, std::span<const float>)> inspect;
};

// Names each failure on stderr, and carries on. It stops early only if stdout fails, or if an
// outcome cannot be reported.
ExitStatus classify_all(const model::Classifier& classifier, const image::Listing& listing,
                        const Options& options, const Handlers& handlers);

}  // namespace extattn::command
