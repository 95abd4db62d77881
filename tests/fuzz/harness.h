// What the fuzzers share. A model may be refused, but only with an Error.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "pipelines/error.h"
#include "pipelines/model/classifier.h"

namespace extattn::fuzz {

// Takes the text up to the next zero byte.
inline std::string_view take_part(std::string_view& rest) {
  const std::string_view part = rest.substr(0, rest.find('\0'));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  // A file system may flush a file that is truncated, but not one that is new.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

// The input's size chooses the precision.
inline void load_and_classify(const std::filesystem::path& model,
                              const std::filesystem::path& labels, std::size_t size) {
  constexpr std::size_t most_work = 10'000'000;
  runtime::Hardware hardware;
  check(
      runtime::choose_hardware({.precision = static_cast<extattn_precision>(size % 3)}, hardware));
  try {
    const model::Classifier classifier(model, labels, hardware);
    const model::Size input = classifier.config().preprocessing.input;
    if (classifier.network().summary().multiply_adds + (input.width * input.height) > most_work)
      return;
    const std::array<std::uint8_t, 18> pixels{0, 90, 255, 7, 200};
    Workspace workspace;
    std::vector<float> attention;
    const model::Photo photo{{pixels.data(), 9}, 3, 2};
    classifier.classify({&photo, 1}, 3, workspace, {}, &attention);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right result.
  }
}

}  // namespace extattn::fuzz
