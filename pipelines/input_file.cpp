#include "pipelines/input_file.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "pipelines/error.h"

namespace extattn {

InputFile::InputFile(const std::filesystem::path& path) : path_(path) {
  // Asking for the size first also keeps a named pipe from blocking the open.
  std::error_code problem;
  size_ = std::filesystem::file_size(path, problem);
  if (problem == std::errc::not_supported) throw Error("not a regular file");
  if (problem) throw Error(cause_of(problem));
  stream_.open(path, std::ios::binary);
  if (!stream_) throw Error(cause_of({errno, std::generic_category()}));
  if (size_ == 0) throw Error("the file is empty");
}

void InputFile::read(std::size_t offset, void* into, std::size_t bytes) {
  // Seeking drops the stream's buffer.
  if (offset != position_) stream_.seekg(static_cast<std::streamoff>(offset));
  position_ = offset + bytes;
  if (!stream_.read(static_cast<char*>(into), static_cast<std::streamsize>(bytes))) {
    throw Error("reading the file failed");
  }
}

std::string InputFile::read_text(std::size_t offset, std::size_t bytes) {
  std::string text(std::min(bytes, size_ - std::min(offset, size_)), '\0');
  read(offset, text.data(), text.size());
  return text;
}

std::string read_text_file(const std::filesystem::path& path) {
  constexpr std::size_t most_bytes = std::size_t{16} << 20;
  InputFile file(path);
  if (file.size() > most_bytes) throw Error("the file is past the limit of 16 MiB");
  std::string text = file.read_text(0, file.size());
  if (text.contains('\0')) {
    throw Error("the file must be UTF-8 text, but it has zero bytes, as UTF-16 does");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

}  // namespace extattn
