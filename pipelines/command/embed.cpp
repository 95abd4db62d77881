#include <format>
#include <string>
#include <vector>

#include "pipelines/command/batch.h"
#include "pipelines/command/output.h"

namespace extattn::command {
namespace {

std::string joined(const std::vector<float>& values, char separator) {
  std::string text;
  for (const float value : values) text += std::format("{}{}", separator, value);
  return text;
}

}  // namespace

ExitStatus embed(const Options& options) {
  const model::Classifier classifier(options.model, {}, options.hardware, options.size);
  const std::size_t size = classifier.network().summary().embedding_floats;
  image::Listing listing;
  for (const std::string& input : options.inputs) listing.add(input);
  if (options.csv) {
    std::string heading = "image";
    for (std::size_t i = 0; i < size; ++i) heading += std::format(",embedding_{}", i);
    print_line(heading + ",error");
  }

  const auto print = [&](std::size_t index, const Outcome& outcome) {
    const std::string path = listing.path(index);
    if (options.json) {
      print_json(outcome.failed() ? Json{{"image", path}, {"error", outcome.error}}
                                  : Json{{"image", path}, {"embedding", outcome.embedding}});
    } else if (options.csv) {
      const std::string cells =
          outcome.failed() ? std::string(size, ',') : joined(outcome.embedding, ',');
      print_line(csv_text(path) + cells + ',' + csv_text(outcome.error));
    } else if (!outcome.failed()) {
      print_line(printable(path) + ':' + joined(outcome.embedding, ' '));
    }
  };
  return classify_all(classifier, listing, options,
                      {.report = print, .report_prints = true, .embeds = true});
}

}  // namespace extattn::command
