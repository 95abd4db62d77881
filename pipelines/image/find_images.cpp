#include "pipelines/image/find_images.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>

#include "pipelines/error.h"
#include "pipelines/image/read_image.h"
#include "pipelines/image/sheet.h"

namespace extattn::image {
namespace {

namespace fs = std::filesystem;

std::string lower_case(std::string text) {
  for (char& letter : text) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return text;
}

// Several of these hold thumbnails or deleted photos.
bool is_housekeeping(const std::string& name) {
  constexpr auto names = std::to_array<std::string_view>(
      {"__macosx", "icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin",
       "system volume information", "@eadir", "#recycle", "#snapshot", "@recycle",
       "@recently-snapshot", "@__thumb", "lost+found", "__pycache__"});
  return name.starts_with('.') || name.ends_with(":Zone.Identifier") ||
         std::ranges::find(names, lower_case(name)) != names.end();
}

// Formats that cannot be read are here too, so that such a photo gets an error and is not passed
// over.
bool is_named_like_an_image(const fs::path& path) {
  constexpr auto extensions = std::to_array<std::string_view>(
      {".jpg",   ".jpeg",  ".jpe",   ".jfif", ".png",  ".webp", ".bmp",   ".tif",
       ".tiff",  ".gif",   ".heic",  ".heif", ".avif", ".jxl",  ".jp2",   ".hif",
       ".heics", ".heifs", ".avifs", ".apng", ".mpo",  ".jif",  ".pjpeg", ".pjp"});
  return std::ranges::find(extensions, lower_case(path.extension())) != extensions.end();
}

}  // namespace

std::deque<std::string> visible_names(const fs::path& folder) {
  std::deque<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (std::string name = entry.path().filename(); !is_housekeeping(name)) {
      names.push_back(std::move(name));
    }
  }
  std::ranges::sort(names);
  return names;
}

bool Listing::skip_if_sheet(const fs::path& file) {
  if (!is_sheet(file)) return false;
  ++skipped_sheets_;
  return true;
}

bool Listing::is_image_else_skip(const fs::path& file) {
  if (is_named_like_an_image(file) || starts_like_an_image(file)) return !skip_if_sheet(file);
  ++skipped_;
  return false;
}

// Each folder is read once, however many links lead to it.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the folders go.
void Listing::add_folder(const fs::path& folder, std::set<std::string>& visited) {
  std::deque<std::string> names;
  try {
    if (!visited.insert(fs::canonical(folder)).second) return;
    names = visible_names(folder);
  } catch (const fs::filesystem_error& error) {
    add_problem(folder, cause_of(error.code()));
  }
  const std::size_t number = folders_.size();
  folders_.push_back(folder / "");
  for (; !names.empty(); names.pop_front()) {
    const fs::path path = folder / names.front();
    if (std::error_code unreadable; fs::is_directory(path, unreadable)) {
      add_folder(path, visited);
    } else if (is_image_else_skip(path)) {
      entries_.push_back({number, std::move(names.front())});
    }
  }
}

void Listing::add_problem(const fs::path& path, const std::string& problem) {
  problems_[size()] = problem;
  entries_.push_back({0, path});
}

void Listing::add_misplaced(const fs::path& file, const std::string& problem) {
  if (is_image_else_skip(file)) add_problem(file, problem);
}

bool Listing::add_below(const fs::path& folder, const fs::path& outside) {
  const std::size_t before = size();
  std::error_code absent;
  std::set<std::string> visited{fs::canonical(outside, absent)};
  add_folder(folder, visited);
  return size() > before;
}

void Listing::add(const fs::path& path) {
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) {
    entries_.push_back({0, path});
  } else if (!add_below(path)) {
    add_problem(path, "the folder holds no images");
  }
}

std::string Listing::path(std::size_t index) const {
  return folders_[entries_[index].folder] + entries_[index].name;
}

const std::string* Listing::problem(std::size_t index) const {
  const auto found = problems_.find(index);
  return found != problems_.end() ? &found->second : nullptr;
}

}  // namespace extattn::image
