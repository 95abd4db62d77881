// Above the runtime, a failure is an exception whose message is fit to show a user.
#pragma once

#include <extattn/extattn.h>

#include <filesystem>
#include <new>
#include <stdexcept>
#include <string>
#include <system_error>

namespace extattn {

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, extattn_status status = EXTATTN_INVALID_ARGUMENT)
      : std::runtime_error(message), status_(status) {}

  [[nodiscard]] extattn_status status() const { return status_; }

 private:
  extattn_status status_;
};

inline constexpr const char* kOutOfMemory = "out of memory";

// However it was reported.
inline bool is_out_of_memory(const std::exception& error) {
  if (const auto* own = dynamic_cast<const Error*>(&error)) {
    return own->status() == EXTATTN_OUT_OF_MEMORY;
  }
  if (const auto* system = dynamic_cast<const std::system_error*>(&error)) {
    return system->code() == std::errc::not_enough_memory;
  }
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
}

// A system's error in words. One for want of memory is thrown like any failed allocation.
inline std::string cause_of(const std::error_code& code) {
  if (code == std::errc::not_enough_memory) throw std::bad_alloc();
  return code.message();
}

inline void check(extattn_status status) {
  if (status == EXTATTN_OUT_OF_MEMORY) throw Error(kOutOfMemory, status);
  if (status != EXTATTN_OK) throw Error(extattn_last_error(), status);
}

// Calls `work`, and puts a file's name before the message of any error.
template <typename Work>
auto naming(const std::filesystem::path& path, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    const char* const cause = is_out_of_memory(error) ? kOutOfMemory : error.what();
    throw Error(path.string() + ": " + cause, error.status());
  } catch (const std::bad_alloc&) {
    throw Error(path.string() + ": " + kOutOfMemory, EXTATTN_OUT_OF_MEMORY);
  }
}

}  // namespace extattn
