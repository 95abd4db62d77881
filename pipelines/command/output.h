// Results go to stdout, and messages and progress to stderr.
#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "pipelines/timing/stopwatch.h"

namespace extattn::command {

using Json = nlohmann::ordered_json;

// Spells out control characters, so that a file name or a label cannot steer the terminal.
std::string printable(std::string_view text);

// A quoted cell that a spreadsheet does not take for a formula.
std::string csv_text(std::string_view text);

// An interrupt leaves all of the line or none of it.
void print_line(std::string line);

// One line. Bytes that are not UTF-8 become U+FFFD.
void print_json(const Json& object);

void complain(std::string_view message);

// Drawn only on a terminal, and only once a job has run long enough to need it.
class ProgressBar {
 public:
  explicit ProgressBar(std::size_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void show(std::size_t done);

  // Makes way for other output.
  void erase();

 private:
  std::size_t total_;
  bool on_terminal_;
  bool visible_ = false;
  double last_drawn_ = 0;
  timing::Stopwatch stopwatch_;
};

}  // namespace extattn::command
