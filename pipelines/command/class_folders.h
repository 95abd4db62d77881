// The images in a folder that holds a folder for each class.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pipelines/image/find_images.h"

namespace extattn::command {

struct LabelledImages {
  image::Listing listing;
  std::map<std::size_t, std::string_view> ends;  // each class, by the entry after its last

  [[nodiscard]] std::string_view truth(std::size_t index) const {
    return ends.upper_bound(index)->second;
  }
};

// An image in no class's folder is listed with a problem. Images in a folder that names no label,
// or several, are an error. The labels must outlive the result.
LabelledImages list_classes(const std::filesystem::path& root,
                            const std::vector<std::string>& labels);

}  // namespace extattn::command
