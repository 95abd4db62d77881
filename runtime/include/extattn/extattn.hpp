// RAII over the C API. Like it, this reports through status codes and throws nothing.
#pragma once

#include <extattn/extattn.h>

#include <cstddef>
#include <cstdlib>
#include <memory>

namespace extattn {

// Scratch memory that grows to the largest call it has served. Give each thread its own.
class Workspace {
 public:
  // False if memory ran out.
  [[nodiscard]] bool reserve(std::size_t bytes) noexcept {
    if (bytes > size()) {
      memory_.reset();
      memory_.reset(std::malloc(bytes));
      bytes_ = bytes;
    }
    return bytes <= size();
  }

  [[nodiscard]] void* data() const noexcept { return memory_.get(); }
  [[nodiscard]] std::size_t size() const noexcept { return memory_ ? bytes_ : 0; }

 private:
  struct Free {
    void operator()(void* memory) const noexcept { std::free(memory); }
  };
  std::unique_ptr<void, Free> memory_;
  std::size_t bytes_ = 0;
};

class Operator {
 public:
  explicit Operator(const extattn_ea_config& config, const extattn_options& options = {}) noexcept
      : Operator(extattn_create_ea, config, options) {}
  explicit Operator(const extattn_sa_config& config, const extattn_options& options = {}) noexcept
      : Operator(extattn_create_sa, config, options) {}
  explicit Operator(const extattn_hybrid_config& config,
                    const extattn_options& options = {}) noexcept
      : Operator(extattn_create_hybrid, config, options) {}

  // How construction went. extattn_last_error() explains a failure.
  [[nodiscard]] extattn_status status() const noexcept { return status_; }

  // Grows `workspace` if need be, and runs in it. The call's own workspace fields are not read.
  [[nodiscard]] extattn_status run(extattn_call call, Workspace& workspace) const noexcept {
    if (status_ != EXTATTN_OK) return status_;
    std::size_t bytes = 0;
    const extattn_status sized = extattn_workspace_size(get(), &call, &bytes);
    if (sized != EXTATTN_OK) return sized;
    const bool reserved = workspace.reserve(bytes);
    call.workspace = workspace.data();
    call.workspace_bytes = workspace.size();
    // Without a workspace this fails, and the last error gives the size that was needed.
    const extattn_status ran = extattn_run(get(), &call);
    return reserved ? ran : EXTATTN_OUT_OF_MEMORY;
  }

  [[nodiscard]] const extattn_operator* get() const noexcept { return handle_.get(); }

 private:
  template <typename Create, typename Config>
  Operator(Create create, const Config& config, const extattn_options& options) noexcept {
    extattn_operator* created = nullptr;
    status_ = create(&config, &options, &created);
    handle_.reset(created);
  }

  struct Destroy {
    void operator()(extattn_operator* op) const noexcept { extattn_destroy(op); }
  };
  std::unique_ptr<extattn_operator, Destroy> handle_;
  extattn_status status_ = EXTATTN_OK;
};

}  // namespace extattn
