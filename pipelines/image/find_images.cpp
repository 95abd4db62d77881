#include "pipelines/image/find_images.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>

#include "pipelines/image/read_image.h"

namespace extattn::image {
namespace {

namespace fs = std::filesystem;

// Formats that cannot be read are here too, so that such a photo gets an error and is not passed
// over.
bool is_named_like_an_image(const fs::path& path) {
  constexpr auto extensions = std::to_array<std::string_view>(
      {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".heic",
       ".heif", ".avif", ".jxl", ".jp2"});
  std::string extension = path.extension().string();
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return std::ranges::find(extensions, extension) != extensions.end();
}

// `above` holds the folders that led here, so that a link back to one of them is not followed.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the folders go.
void add_folder(const fs::path& folder, std::vector<fs::path> above, Listing& listing) {
  std::vector<fs::directory_entry> entries;
  try {
    const fs::path real = fs::canonical(folder);
    if (std::ranges::find(above, real) != above.end()) return;
    above.push_back(real);
    entries = visible_entries(folder);
  } catch (const fs::filesystem_error& error) {
    listing.entries.push_back({folder.string(), error.code().message()});
  }
  for (const fs::directory_entry& entry : entries) {
    if (std::error_code unreadable; entry.is_directory(unreadable)) {
      add_folder(entry.path(), above, listing);
    } else if (is_named_like_an_image(entry.path()) || starts_like_an_image(entry.path())) {
      listing.entries.push_back({entry.path().string()});
    } else {
      ++listing.skipped;
    }
  }
}

}  // namespace

std::vector<fs::directory_entry> visible_entries(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().native().starts_with('.')) entries.push_back(entry);
  }
  std::ranges::sort(
      entries, {}, [](const fs::directory_entry& entry) -> auto& { return entry.path().native(); });
  return entries;
}

void Listing::add(const fs::path& path) {
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) {
    entries.push_back({path.string()});
    return;
  }
  const std::size_t before = entries.size();
  add_folder(path, {}, *this);
  if (entries.size() == before) entries.push_back({path.string(), "the folder holds no images"});
}

}  // namespace extattn::image
