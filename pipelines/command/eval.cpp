#include <array>
#include <cstdio>

#include "pipelines/command/batch.h"
#include "pipelines/command/class_folders.h"
#include "pipelines/command/scores.h"
#include "pipelines/command/slots.h"
#include "pipelines/error.h"

namespace extattn::command {
namespace {

Json slots_as_json(const Favourites& favourites, const image::Listing& listing) {
  Json slots = Json::array();
  for (const auto& [memory, head, number, images] : favourites.slots()) {
    Json slot{{"block", memory->block}, {"head", head}, {"slot", number}};
    for (const Favourites::Image& image : images) {
      slot["images"].push_back({{"image", listing.path(image.index)}, {"peak", image.peak}});
    }
    slots.push_back(std::move(slot));
  }
  return slots;
}

void print_slots(const Favourites& favourites, const image::Listing& listing) {
  if (favourites.slots().empty()) return;
  std::printf("block head slot  the images that most excite it\n");
  for (const auto& [memory, head, number, images] : favourites.slots()) {
    std::array<char, 64> place{};
    std::snprintf(place.data(), place.size(), "%5zu %4zu %4zu", memory->block, head, number);
    std::string line = place.data();
    for (const Favourites::Image& image : images) {
      line.append("  ").append(printable(listing.path(image.index)));
    }
    print_line(std::move(line));
  }
  std::putchar('\n');
}

}  // namespace

ExitStatus eval(const Options& options) {
  const model::Classifier classifier(options.model, options.labels, options.hardware, options.size);
  classifier.require_head();
  const std::vector<std::string>& labels = classifier.config().labels;
  const timing::Stopwatch stopwatch;
  const LabelledImages images = list_classes(options.inputs.front(), labels);
  const std::unique_ptr<MapFolder> maps = prepare_maps(classifier, options);

  Scores scores;
  Favourites favourites(classifier, options);
  Handlers handlers{[&](std::size_t index, const Outcome& outcome) {
    std::vector<std::string_view> predicted;
    predicted.reserve(outcome.top.size());
    for (const model::Prediction& each : outcome.top) predicted.emplace_back(labels[each.index]);
    if (!predicted.empty()) scores.add(images.truth(index), predicted);
  }};
  if (!favourites.slots().empty()) {
    handlers.inspect = [&](std::size_t index, std::span<const float> attention) {
      favourites.consider(index, attention);
      return std::vector<std::string>{};
    };
  }
  const ExitStatus status = classify_all(classifier, images.listing, options, handlers);
  if (scores.images() == 0) throw Error(options.inputs.front() + ": no image could be classified");

  const std::size_t failed = images.listing.size() - scores.images();
  if (options.json) {
    Json line{{"images", scores.images()}, {"failed", failed}, {"seconds", stopwatch.seconds()}};
    line.update(scores.as_json(options.top));
    line["slots"] = slots_as_json(favourites, images.listing);
    print_json(line);
  } else {
    // The long list comes first, so that the accuracy stays on the screen.
    print_slots(favourites, images.listing);
    std::printf("%zu images, %zu failed, in %.1f s\n", scores.images(), failed,
                stopwatch.seconds());
    scores.print(options.top);
  }
  if (maps) {
    favourites.draw(images.listing, *maps);
    maps->report();
  }
  return status;
}

}  // namespace extattn::command
