#include "pipelines/command/map_folder.h"

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "pipelines/command/interrupts.h"
#include "pipelines/command/output.h"
#include "pipelines/error.h"
#include "pipelines/input_file.h"

namespace extattn::command {
namespace {

namespace fs = std::filesystem;

// A file that this run has made, and removes again unless it is kept.
class NewFile {
 public:
  // It makes nothing if the name is taken, even by a link that leads nowhere.
  explicit NewFile(fs::path path)
      : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wbx")) {
    if (file_ == nullptr && errno != EEXIST)
      throw std::system_error(errno, std::generic_category());
  }
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile() {
    if (file_ != nullptr) std::fclose(file_);
    if (is_ours_) std::remove(path_.c_str());
  }

  [[nodiscard]] bool was_made() const { return is_ours_; }

  void write(const std::string& bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size() ||
        std::fclose(std::exchange(file_, nullptr)) != 0) {
      throw std::system_error(errno, std::generic_category());
    }
  }

  // Not every file system can rename without replacing, so the name is reserved first.
  bool keep_as(const fs::path& path) {
    NewFile reserved(path);
    if (!reserved.was_made()) return false;
    fs::rename(path_, path);
    is_ours_ = reserved.is_ours_ = false;
    return true;
  }

 private:
  fs::path path_;
  std::FILE* file_;
  bool is_ours_ = file_ != nullptr;
};

bool holds(const fs::path& path, const std::string& bytes) {
  try {
    InputFile file(path);
    return file.size() == bytes.size() && file.read_text(0, bytes.size()) == bytes;
  } catch (const Error&) {
    return false;
  }
}

fs::path numbered(fs::path path, std::size_t number, const char* extension) {
  if (number > 1) (path += ".") += std::to_string(number);
  return path += extension;
}

}  // namespace

MapFolder::MapFolder(fs::path path) : path_(std::move(path)) {
  std::error_code problem;
  fs::create_directories(path_, problem);
  if (problem) throw Error(path_.string() + ": " + cause_of(problem));
}

std::string MapFolder::write(const std::string& name, const image::Sheet& sheet) {
  const std::string png = sheet.as_png();
  const Uninterrupted whole;
  try {
    // The first may be another run's.
    for (std::size_t attempt = 1;; ++attempt) {
      NewFile unfinished(numbered(path_ / ("." + name), attempt, ".part"));
      if (!unfinished.was_made()) continue;
      unfinished.write(png);
      for (std::size_t number = 1;; ++number) {
        const fs::path path = numbered(path_ / name, number, ".png");
        if (unfinished.keep_as(path) || holds(path, png)) return path;
        if (number == 1) ++renamed_;
      }
    }
  } catch (const std::system_error& error) {
    throw Error("cannot write " + (path_ / name).string() + ".png: " + cause_of(error.code()));
  }
}

void MapFolder::report() const {
  if (renamed_ == 0) return;
  complain("sheets that end in .2.png or the like, because other files in " + path_.string() +
           " have their names: " + std::to_string(renamed_));
}

}  // namespace extattn::command
