#include <algorithm>
#include <format>

#include "pipelines/command/batch.h"
#include "pipelines/command/output.h"
#include "pipelines/command/slots.h"
#include "pipelines/error.h"

namespace extattn::command {
namespace {

void print_as_json(const std::string& path, const Outcome& outcome, const model::Config& config) {
  Json line{{"image", path}};
  line[outcome.failed() ? "error" : "top"] = outcome.failed() ? Json(outcome.error) : Json::array();
  for (const auto& [label, probability, logit] : outcome.top) {
    line["top"].push_back({{"label", config.labels[label]}, {"probability", probability}});
  }
  if (!outcome.maps.empty()) line["maps"] = outcome.maps;
  print_json(line);
}

void print_as_text(const std::string& path, const Outcome& outcome, const model::Config& config) {
  if (outcome.failed()) return;
  std::string line = printable(path) + ":";
  const char* separator = " ";
  for (const auto& [label, probability, logit] : outcome.top) {
    const bool is_share = config.architecture.scores != model::Scores::none;
    line += separator + printable(config.labels[label]) +
            (is_share ? std::format(" {:.1f}%", 100 * probability)
                      : std::format(" {:.4g}", probability));
    separator = ", ";
  }
  if (outcome.top.empty()) line += " no class is likely enough";
  print_line(std::move(line));
}

void print_csv_heading(std::size_t top) {
  std::string line = "image";
  for (std::size_t rank = 1; rank <= top; ++rank)
    line += std::format(",label_{0},probability_{0}", rank);
  print_line(line + ",error");
}

void print_as_csv(const std::string& path, const Outcome& outcome, const model::Config& config,
                  std::size_t top) {
  std::string line = csv_text(path);
  for (const auto& [label, probability, logit] : outcome.top) {
    line += std::format(",{},{:.6g}", csv_text(config.labels[label]), probability);
  }
  line.append(2 * (top - outcome.top.size()), ',');
  print_line(line + ',' + csv_text(outcome.error));
}

// The number keeps apart images of one name from different folders.
std::string map_name(const image::Listing& listing, std::size_t index) {
  constexpr std::size_t longest = 200;
  std::string number = std::to_string(index + 1);
  number.insert(0, std::to_string(listing.size()).size() - number.size(), '0');
  const std::string stem = std::filesystem::path(listing.path(index)).stem();
  return stem.size() <= longest ? number + "-" + stem : number;
}

}  // namespace

ExitStatus classify(const Options& options) {
  const model::Classifier classifier(options.model, options.labels, options.hardware, options.size);
  classifier.require_head();
  image::Listing listing;
  for (const std::string& input : options.inputs) {
    // A shell's *.png names the last run's sheets too.
    if (options.maps.empty() || !listing.skip_if_sheet(input)) listing.add(input);
  }
  if (listing.size() == 0) throw Error("each image given is a sheet that --maps drew");
  const std::unique_ptr<MapFolder> maps = prepare_maps(classifier, options);

  const model::Config& config = classifier.config();
  const std::size_t top = std::min(options.top, config.labels.size());
  if (options.csv) print_csv_heading(top);
  const auto print = [&](std::size_t index, const Outcome& outcome) {
    if (options.csv) {
      print_as_csv(listing.path(index), outcome, config, top);
    } else {
      (options.json ? print_as_json : print_as_text)(listing.path(index), outcome, config);
    }
  };
  Handlers handlers{.report = print, .report_prints = true};
  if (maps) {
    handlers.inspect = [&](std::size_t index, std::span<const float> attention) {
      return draw_maps(classifier, options, *maps, map_name(listing, index), listing.path(index),
                       attention);
    };
  }
  const ExitStatus status = classify_all(classifier, listing, options, handlers);
  if (maps) maps->report();
  return status;
}

}  // namespace extattn::command
