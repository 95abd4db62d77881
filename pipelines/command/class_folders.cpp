#include "pipelines/command/class_folders.h"

#include "pipelines/command/class_names.h"
#include "pipelines/command/output.h"
#include "pipelines/error.h"

namespace extattn::command {
namespace {

namespace fs = std::filesystem;

std::string in_quotes(std::string_view label) { return std::string("\"").append(label) + '"'; }

std::string_view label_of(const fs::path& folder, const ClassNames& names, std::string_view first) {
  const std::set<std::string_view> meant = names.meant_by(folder.filename());
  if (meant.empty()) {
    throw Error(folder.string() + ": the model has no class of this name; its first is " +
                in_quotes(first) + ", and --labels gives other names");
  }
  if (meant.size() > 1) {
    throw Error(folder.string() + ": the name is ambiguous: it could be the class " +
                in_quotes(*meant.begin()) + " or " + in_quotes(*meant.rbegin()));
  }
  return *meant.begin();
}

}  // namespace

LabelledImages list_classes(const fs::path& root, const std::vector<std::string>& labels) {
  std::deque<std::string> names;
  try {
    names = image::visible_names(root);
  } catch (const fs::filesystem_error& error) {
    throw Error(root.string() + ": " + cause_of(error.code()));
  }
  const ClassNames class_names(labels);
  LabelledImages images;
  for (const std::string& name : names) {
    const fs::path path = root / name;
    const std::size_t sheets = images.listing.skipped_sheets();
    if (std::error_code unreadable; !fs::is_directory(path, unreadable)) {
      images.listing.add_misplaced(path, "the image is in no class's folder");
    } else if (images.listing.add_below(path, root)) {
      images.ends[images.listing.size()] = label_of(path, class_names, labels.front());
    } else if (images.listing.skipped_sheets() == sheets) {
      complain(path.string() + ": left out, since it holds no images");
    }
  }
  if (images.ends.empty()) throw Error(root.string() + ": expected a folder for each class");
  return images;
}

}  // namespace extattn::command
