#include "pipelines/model/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <tuple>
#include <utility>

#include "pipelines/model/json.h"
#include "runtime/common/sizes.h"

namespace extattn::model {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

using std::size_t;
using std::to_string;
using Tensor = Safetensors::Tensor;

constexpr size_t kMaxHeaderBytes = size_t{16} << 20;
constexpr size_t kMaxTensors = 100'000;
constexpr size_t kMaxRank = 8;
constexpr std::uint32_t kExponentBits = 0x7F800000;      // of a float
constexpr size_t kHeaderOffset = sizeof(std::uint64_t);  // its length comes first

// Names what people most often have in place of the weights.
const char* what_it_is_instead(const std::string& start) {
  if (start.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer, not the weights: run `git lfs pull`";
  }
  if (start.starts_with("PK\x03\x04") || start.starts_with('\x80')) {
    return "this is a pickle or a zip, as torch.save writes, not a safetensors file";
  }
  return "not a safetensors file";
}

std::string read_header(InputFile& file) {
  const std::string start = file.read_text(0, 32);
  if (start.size() <= kHeaderOffset || start[kHeaderOffset] != '{') {
    throw Error(what_it_is_instead(start));
  }
  std::uint64_t length = 0;
  file.read(0, &length, kHeaderOffset);
  if (length > file.size() - kHeaderOffset) {
    throw Error("the header's length, " + to_string(length) + ", runs past the end of the file");
  }
  if (length > kMaxHeaderBytes) {
    throw Error("the header is longer than " + to_string(kMaxHeaderBytes) + " bytes");
  }
  return file.read_text(kHeaderOffset, length);
}

std::string shape_text(const Shape& shape) {
  std::string text;
  for (const size_t extent : shape) text += (text.empty() ? "" : ",") + to_string(extent);
  return "[" + text + "]";
}

Tensor parse_tensor(const std::string& name, const nlohmann::json& entry, size_t data_bytes) {
  const std::string what = "tensor " + name;
  const Field field(entry, what);
  auto bytes = field["dtype"].one_of<size_t>({{"F32", 4},
                                              {"F64", 8},
                                              {"F16", 2},
                                              {"BF16", 2},
                                              {"I64", 8},
                                              {"I32", 4},
                                              {"I16", 2},
                                              {"I8", 1},
                                              {"U64", 8},
                                              {"U32", 4},
                                              {"U16", 2},
                                              {"U8", 1},
                                              {"BOOL", 1}});
  const auto offsets = field["data_offsets"].elements(2, 2);
  Tensor tensor{
      field["dtype"].text(), {}, offsets[0].integer(0, SIZE_MAX), offsets[1].integer(0, SIZE_MAX)};
  for (const Field& extent : field["shape"].elements(0, kMaxRank)) {
    tensor.shape.push_back(extent.integer(0, SIZE_MAX));
    bytes = runtime::saturating_multiply(bytes, tensor.shape.back());
    if (bytes == SIZE_MAX) throw Error(what + " has a shape whose size overflows");
  }
  if (tensor.end < tensor.begin) throw Error(what + " has a reversed byte range");
  if (tensor.end > data_bytes) {
    throw Error(what + " runs past the end of the file, which may be truncated");
  }
  if (tensor.end - tensor.begin != bytes) {
    throw Error(what + " has " + to_string(tensor.end - tensor.begin) + " bytes, but its shape " +
                shape_text(tensor.shape) + " needs " + to_string(bytes));
  }
  return tensor;
}

// The format gives each byte of the data to exactly one tensor.
void check_coverage(const std::map<std::string, Tensor>& tensors, size_t data_bytes) {
  std::vector<std::tuple<size_t, size_t, const std::string*>> ranges;
  ranges.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) ranges.emplace_back(tensor.begin, tensor.end, &name);
  std::ranges::sort(ranges);
  size_t reached = 0;
  size_t covered = 0;
  for (const auto& [begin, end, name] : ranges) {
    if (begin < reached) throw Error("tensor " + *name + " overlaps another");
    reached = end;
    covered += end - begin;
  }
  if (covered != data_bytes) {
    throw Error(to_string(data_bytes - covered) + " bytes of the data belong to no tensor");
  }
}

float from_bf16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

float from_f16(std::uint32_t bits) {
  // Scaling corrects the exponent's bias, and makes subnormal values normal.
  const float size = std::bit_cast<float>((bits & 0x7FFF) << 13) * 0x1p112F;
  const std::uint32_t special = (bits & 0x7C00) == 0x7C00 ? kExponentBits : 0;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(size) | special | (bits >> 15 << 31));
}

// With no early exit, so that it vectorises.
bool are_finite(std::span<const float> values) {
  std::uint32_t carries = 0;
  for (const float value : values) {
    carries |= (std::bit_cast<std::uint32_t>(value) & kExponentBits) + (1U << 23);
  }
  return carries >> 31 == 0;
}

}  // namespace

Safetensors::Safetensors(const std::filesystem::path& path) : file_(path) {
  std::string text = read_header(file_);
  data_start_ = kHeaderOffset + text.size();
  const size_t data_bytes = file_.size() - data_start_;
  const Document document(std::move(text), "the header");
  const nlohmann::json& header = document.root();
  if (header.size() - header.count("__metadata__") > kMaxTensors) {
    throw Error("it has more than " + to_string(kMaxTensors) + " tensors");
  }
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") {
      tensors_[name] = parse_tensor(name, entry, data_bytes);
      continue;
    }
    for (const auto& item : entry.items()) {
      metadata_[item.key()] = Field(entry, "metadata")[item.key()].text();
    }
  }
  check_coverage(tensors_, data_bytes);
}

const std::string& Safetensors::metadata(const std::string& key) const {
  const auto found = metadata_.find(key);
  if (found == metadata_.end()) {
    throw Error("not an extattn model: its metadata has no \"" + key + "\"");
  }
  return found->second;
}

void Safetensors::take(const std::string& name, const Shape& shape, std::vector<float>& values) {
  const auto node = tensors_.extract(name);
  const std::string what = "tensor " + name;
  if (node.empty()) throw Error(what + " is missing");
  const auto& [dtype, stored_shape, begin, end] = node.mapped();
  if (dtype != "F32" && dtype != "F16" && dtype != "BF16") {
    throw Error(what + " must be F32, F16 or BF16, not " + dtype);
  }
  if (stored_shape != shape) {
    throw Error(what + " has the shape " + shape_text(stored_shape) +
                ", but the configuration implies " + shape_text(shape));
  }
  const size_t count = (end - begin) / (dtype == "F32" ? 4 : 2);
  values.resize(values.size() + count);
  const std::span added = std::span(values).last(count);
  if (dtype == "F32") {
    file_.read(data_start_ + begin, added.data(), end - begin);
  } else {
    std::vector<std::uint16_t> halves(count);
    file_.read(data_start_ + begin, halves.data(), end - begin);
    if (dtype == "F16") {
      std::ranges::transform(halves, added.begin(), [](auto bits) { return from_f16(bits); });
    } else {
      std::ranges::transform(halves, added.begin(), [](auto bits) { return from_bf16(bits); });
    }
  }
  if (!are_finite(added)) throw Error(what + " holds a NaN or an infinity");
}

void Safetensors::check_all_taken() const {
  if (!tensors_.empty()) {
    throw Error("tensor " + tensors_.begin()->first + " has no place in the architecture");
  }
}

}  // namespace extattn::model
