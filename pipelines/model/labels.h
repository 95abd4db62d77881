#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace extattn::model {

// "0", "1" and so on.
std::vector<std::string> numbered_labels(std::size_t count);

inline constexpr std::size_t kImageNetClasses = 1000;

// WordNet's synonyms for each, between commas.
std::vector<std::string> imagenet_labels();

// A text file with a line for each of `count` classes.
std::vector<std::string> read_labels(const std::filesystem::path& path, std::size_t count);

}  // namespace extattn::model
