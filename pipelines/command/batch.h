// Classifies many files at once.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pipelines/command/commands.h"
#include "pipelines/image/find_images.h"
#include "pipelines/model/classifier.h"

namespace extattn::command {

struct Outcome {
  std::vector<model::Prediction> top;  // empty if the image failed
  std::string error;
};

// Called with the index of an entry: in order, and never twice at once.
using Report = std::function<void(std::size_t, const Outcome&)>;

// Names each failure on stderr, and carries on. `reports_print` says whether `report` writes to
// stdout.
ExitStatus classify_all(const model::Classifier& classifier, const image::Listing& listing,
                        const Options& options, bool reports_print, const Report& report);

}  // namespace extattn::command
