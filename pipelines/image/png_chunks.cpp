#include "pipelines/image/png_chunks.h"

#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <string_view>

#include "pipelines/error.h"

namespace extattn::image {
namespace {

using namespace std::string_view_literals;
using std::size_t;

constexpr size_t kMaxTextBytes = size_t{64} << 20;

struct Chunk {
  std::string name;
  size_t offset = 0;
  size_t size = 0;
};

std::string inflated(std::string_view packed) {
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data())),
                  .avail_in = static_cast<uInt>(packed.size())};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ender(&stream, inflateEnd);
  std::string text;
  std::array<char, 16384> piece{};
  for (int status = Z_OK; status == Z_OK && text.size() < kMaxTextBytes;) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    text.append(piece.data(), piece.size() - stream.avail_out);
  }
  return text;
}

std::string_view after(char separator, std::string_view text) {
  const size_t at = text.find(separator);
  return at == std::string_view::npos ? ""sv : text.substr(at + 1);
}

std::string content_of(const Chunk& chunk, InputFile& file) {
  std::string data = file.read_text(chunk.offset, std::min(chunk.size, kMaxTextBytes));
  if (!chunk.name.ends_with("Xt")) return data;
  std::string_view text = after('\0', data);
  if (chunk.name == "tEXt") return std::string(text);
  if (text.size() < 2) return {};
  if (chunk.name == "zTXt") return inflated(text.substr(1));
  const bool is_packed = text[0] != 0;
  text = after('\0', after('\0', text.substr(2)));  // past the language and the translated keyword
  return is_packed ? inflated(text) : std::string(text);
}

// ImageMagick writes EXIF as lines of hexadecimal, under three lines of heading.
std::string from_raw_profile(std::string_view text) {
  std::string digits(after('\n', after('\n', after('\n', text))));
  std::erase(digits, '\n');
  std::string bytes;
  for (size_t at = 0; at + 2 <= digits.size(); at += 2) {
    unsigned byte = 0;
    std::from_chars(&digits[at], &digits[at] + 2, byte, 16);
    bytes.push_back(static_cast<char>(byte));
  }
  return bytes;
}

bool is_a_name(std::string_view name) {
  return std::ranges::all_of(name, [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

// Empty for any other kind of chunk.
std::string start_of_text(const Chunk& chunk, InputFile& file) {
  if (chunk.name != "tEXt" && chunk.name != "zTXt" && chunk.name != "iTXt") return {};
  return file.read_text(chunk.offset, std::min<size_t>(chunk.size, 32));
}

}  // namespace

PngChunks read_png_chunks(InputFile& file) {
  constexpr size_t signature_bytes = 8;
  constexpr size_t heading_bytes = 8;
  constexpr size_t checksum_bytes = 4;
  // The last of each kind counts.
  Chunk exif;
  Chunk raw_exif;
  Chunk xmp;
  Chunk transparency;
  bool has_pixels = false;
  for (size_t offset = signature_bytes; offset + heading_bytes <= file.size();) {
    const std::string heading = file.read_text(offset, heading_bytes);
    const Chunk chunk{heading.substr(4), offset + heading_bytes,
                      png_get_uint_32(reinterpret_cast<png_const_bytep>(heading.data()))};
    if (!is_a_name(chunk.name) || chunk.name == "IEND") break;
    if (chunk.name == "fcTL" && has_pixels) break;  // a later frame
    if (chunk.offset + chunk.size > file.size()) throw Error("the PNG is truncated");
    has_pixels = has_pixels || chunk.name == "IDAT";
    if (chunk.name == "eXIf") exif = chunk;
    if (chunk.name == "tRNS") transparency = chunk;
    const std::string start = start_of_text(chunk, file);
    if (start.starts_with("exif\0"sv) && chunk.name == "tEXt") exif = chunk;
    if (start.starts_with("Raw profile type exif\0"sv)) raw_exif = chunk;
    if (start.starts_with("XML:com.adobe.xmp\0"sv)) xmp = chunk;
    offset = chunk.offset + chunk.size + checksum_bytes;
  }
  return {{exif.size > 0 ? content_of(exif, file) : from_raw_profile(content_of(raw_exif, file)),
           content_of(xmp, file)},
          content_of(transparency, file)};
}

}  // namespace extattn::image
