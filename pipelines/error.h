// Above the runtime, a failure is an exception whose message is fit to show a user.
#pragma once

#include <extattn/extattn.h>

#include <stdexcept>

namespace extattn {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void check(extattn_status status) {
  if (status != EXTATTN_OK) throw Error(extattn_last_error());
}

}  // namespace extattn
