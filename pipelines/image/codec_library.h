#pragma once

#include <string>

namespace extattn::image {

// A library with a C interface that is loaded by the first file to need it, and stays loaded.
// Those for HEIC and AVIF bring video codecs with them, which would slow every start.
class CodecLibrary {
 public:
  CodecLibrary(const char* soname, const char* format);

  template <typename Function>
  [[nodiscard]] Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  [[nodiscard]] void* address_of(const char* name) const;

  std::string need_;
  void* handle_;
};

// Declares a member of a CodecLibrary's subclass, with the name and type of a function in it.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name being declared.
#define EXTATTN_CODEC_FUNCTION(name) decltype(::name)* name = find<decltype(::name)>(#name)

}  // namespace extattn::image
