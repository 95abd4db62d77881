#include "pipelines/image/codec_library.h"

#include <dlfcn.h>

#include <new>

#include "pipelines/error.h"

namespace extattn::image {

CodecLibrary::CodecLibrary(const char* soname, const char* format)
    : need_(std::string("reading ") + format + " needs the library " + soname),
      handle_(dlopen(soname, RTLD_LAZY)) {
  if (handle_ != nullptr) return;
  const std::string cause = dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own.
  for (const char* const lack : {"failed to map", "cannot map", "annot allocate"}) {
    if (cause.contains(lack)) throw std::bad_alloc();
  }
  throw Error(need_ + ", which cannot be loaded: " + cause, EXTATTN_UNSUPPORTED);
}

void* CodecLibrary::address_of(const char* name) const {
  void* const address = dlsym(handle_, name);
  if (address == nullptr) throw Error(need_ + " in a version with " + name, EXTATTN_UNSUPPORTED);
  return address;
}

}  // namespace extattn::image
