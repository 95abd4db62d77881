#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace extattn::image {

struct Entry {
  std::string path;
  std::string problem;  // why a folder could not be listed; empty for a file
};

struct Listing {
  std::vector<Entry> entries;
  std::size_t skipped = 0;  // files that are not images by name or by content

  // Adds a file whatever it is, or the images below a folder in order of name. Hidden ones are left
  // out.
  void add(const std::filesystem::path& path);
};

// What a folder holds, less hidden names, in order. Throws std::filesystem::filesystem_error.
std::vector<std::filesystem::directory_entry> visible_entries(const std::filesystem::path& folder);

}  // namespace extattn::image
