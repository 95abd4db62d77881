// The folder that --maps names. No file in it is ever changed.
#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <string>

#include "pipelines/image/sheet.h"

namespace extattn::command {

class MapFolder {
 public:
  // Makes it if need be.
  explicit MapFolder(std::filesystem::path path);

  // Gives the path: NAME.png or, if that holds anything but this very sheet, NAME.2.png and so on.
  // Threads may call this at once. An error names the file and the cause.
  std::string write(const std::string& name, const image::Sheet& sheet);

  // Says so if a sheet did not get its usual name.
  void report() const;

 private:
  std::filesystem::path path_;
  std::atomic<std::size_t> renamed_ = 0;
};

}  // namespace extattn::command
