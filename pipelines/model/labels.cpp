#include "pipelines/model/labels.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string_view>

#include "pipelines/error.h"
#include "pipelines/input_file.h"

namespace extattn::model {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  return text.substr(std::min(text.find_first_not_of(blanks), text.size()));
}

bool is_utf8(const std::string& text) {
  using Handler = nlohmann::json::error_handler_t;
  const nlohmann::json value = text;
  return value.dump(-1, ' ', false, Handler::ignore) ==
         value.dump(-1, ' ', false, Handler::replace);
}

std::vector<std::string> lines_of(std::string_view text, std::size_t count) {
  std::vector<std::string> labels;
  std::size_t lines = 0;
  for (std::string_view rest = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
       !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    if (!rest.empty()) rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
    ++lines;
    if (trimmed(line).empty()) throw Error("line " + std::to_string(lines) + " is blank");
    if (lines <= count) labels.emplace_back(trimmed(line));
  }
  if (lines != count) {
    throw Error("expected a line for each of the model's " + std::to_string(count) +
                " classes, not " + std::to_string(lines));
  }
  return labels;
}

}  // namespace

std::vector<std::string> numbered_labels(std::size_t count) {
  std::vector<std::string> labels;
  labels.reserve(count);
  while (labels.size() < count) labels.push_back(std::to_string(labels.size()));
  return labels;
}

std::vector<std::string> imagenet_labels() {
  constexpr std::string_view text =
#include "imagenet_classes.txt.inc"
      ;
  return lines_of(text, kImageNetClasses);
}

std::vector<std::string> read_labels(const std::filesystem::path& path, std::size_t count) {
  const std::string text = read_text_file(path);
  if (!is_utf8(text)) throw Error("the file must be UTF-8 text");
  return lines_of(text, count);
}

}  // namespace extattn::model
