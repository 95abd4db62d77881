// Which files in a folder count. python/extattn/train/folders.py follows the same rules.
#pragma once

#include <cstddef>
#include <deque>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace extattn::image {

// The files to classify. A folder's path is kept once, so that a long list stays small.
class Listing {
 public:
  // Adds a file whatever it is, or the images below a folder in order of name.
  void add(const std::filesystem::path& path);

  // The images below a folder, with no link followed to `outside`. False if there are none.
  bool add_below(const std::filesystem::path& folder, const std::filesystem::path& outside = {});

  // Adds a file with this problem, if it is an image.
  void add_misplaced(const std::filesystem::path& file, const std::string& problem);

  // Counts the file, and gives true, if --maps drew it.
  bool skip_if_sheet(const std::filesystem::path& file);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] std::string path(std::size_t index) const;

  // Why the entry cannot be classified, if that is known already.
  [[nodiscard]] const std::string* problem(std::size_t index) const;

  // The files that are not images by name or by content.
  [[nodiscard]] std::size_t skipped() const { return skipped_; }
  [[nodiscard]] std::size_t skipped_sheets() const { return skipped_sheets_; }

 private:
  struct Entry {
    std::size_t folder;
    std::string name;
  };

  bool is_image_else_skip(const std::filesystem::path& file);
  void add_folder(const std::filesystem::path& folder, std::set<std::string>& visited);
  void add_problem(const std::filesystem::path& path, const std::string& problem);

  std::vector<std::string> folders_{""};
  std::deque<Entry> entries_;
  std::map<std::size_t, std::string> problems_;
  std::size_t skipped_ = 0;
  std::size_t skipped_sheets_ = 0;
};

// The names in a folder, in order, less hidden ones and those that a system or a tool keeps for
// itself. Throws std::filesystem::filesystem_error.
std::deque<std::string> visible_names(const std::filesystem::path& folder);

}  // namespace extattn::image
