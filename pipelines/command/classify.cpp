#include <array>
#include <cstdio>

#include "pipelines/command/batch.h"
#include "pipelines/command/output.h"
#include "pipelines/command/slots.h"
#include "pipelines/error.h"

namespace extattn::command {
namespace {

void print_as_json(const std::string& path, const Outcome& outcome, const model::Config& config) {
  Json line{{"image", path}};
  if (outcome.top.empty()) line["error"] = outcome.error;
  for (const auto& [label, probability, logit] : outcome.top) {
    line["top"].push_back({{"label", config.labels[label]}, {"probability", probability}});
  }
  if (!outcome.maps.empty()) line["maps"] = outcome.maps;
  print_json(line);
}

void print_as_text(const std::string& path, const Outcome& outcome, const model::Config& config) {
  if (outcome.top.empty()) return;
  std::string line = printable(path) + ":";
  const char* separator = " ";
  for (const auto& [label, probability, logit] : outcome.top) {
    std::array<char, 16> score{};
    if (config.architecture.scores == model::Scores::none) {
      std::snprintf(score.data(), score.size(), " %.4g", probability);
    } else {
      std::snprintf(score.data(), score.size(), " %.1f%%", 100 * probability);
    }
    line.append(separator).append(printable(config.labels[label])).append(score.data());
    separator = ", ";
  }
  print_line(std::move(line));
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
  const model::Classifier classifier(options.model, options.labels, options.hardware);
  image::Listing listing;
  for (const std::string& input : options.inputs) {
    // A shell's *.png names the last run's sheets too.
    if (options.maps.empty() || !listing.skip_if_sheet(input)) listing.add(input);
  }
  if (listing.size() == 0) throw Error("each image given is a sheet that --maps drew");
  const std::unique_ptr<MapFolder> maps = prepare_maps(classifier, options);

  const auto print = options.json ? print_as_json : print_as_text;
  Handlers handlers{[&](std::size_t index, const Outcome& outcome) {
                      print(listing.path(index), outcome, classifier.config());
                    },
                    true};
  if (maps) {
    handlers.inspect = [&](std::size_t index, const model::Photo& photo,
                           std::span<const float> attention) {
      return draw_maps(classifier, options, *maps, map_name(listing, index), photo, attention);
    };
  }
  const ExitStatus status = classify_all(classifier, listing, options, handlers);
  if (maps) maps->report();
  return status;
}

}  // namespace extattn::command
