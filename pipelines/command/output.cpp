#include "pipelines/command/output.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <iomanip>
#include <sstream>

#include "pipelines/command/interrupts.h"

namespace extattn::command {

std::string printable(std::string_view text) {
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    // UTF-8 spells the controls from U+0080 to U+009F as 0xC2 and then their own value.
    const bool wide = byte == 0xC2 && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80;
    if (wide) byte = static_cast<unsigned char>(text[++i]);
    if (wide || byte < ' ' || byte == 0x7F) {
      std::array<char, 5> escape{};
      std::snprintf(escape.data(), escape.size(), "\\x%02x", byte);
      shown += escape.data();
    } else {
      shown += text[i];
    }
  }
  return shown;
}

std::string csv_text(std::string_view text) {
  if (text.empty()) return "";
  const std::string shown = printable(text);
  const bool is_formula = shown.find_first_of("=+-@") == shown.find_first_not_of(' ');
  std::ostringstream cell;
  cell << std::quoted((is_formula ? "'" : "") + shown, '"', '"');
  return cell.str();
}

void print_line(std::string line) {
  line += '\n';
  // Waiting here for a reader who has paused does not hold an interrupt back.
  pollfd output{.fd = STDOUT_FILENO, .events = POLLOUT};
  poll(&output, 1, -1);
  const Uninterrupted whole;
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fflush(stdout);
}

void print_json(const Json& object) {
  print_line(object.dump(-1, ' ', true, Json::error_handler_t::replace));
}

void complain(std::string_view message) {
  std::fprintf(stderr, "extattn: %s\n", printable(message).c_str());
}

ProgressBar::ProgressBar(std::size_t total)
    : total_(total), on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::show(std::size_t done) {
  constexpr double seconds_between_draws = 0.1;
  constexpr std::size_t width = 30;
  const double now = stopwatch_.seconds();
  const bool due =
      visible_ ? now - last_drawn_ >= seconds_between_draws : now >= seconds_between_draws;
  if (!on_terminal_ || !due || done == total_) return;
  std::string bar(done * width / total_, '#');
  bar.resize(width, '.');
  std::fprintf(stderr, "\r[%s] %zu/%zu  %.0f images/s\x1b[K", bar.c_str(), done, total_,
               static_cast<double>(done) / now);
  visible_ = true;
  last_drawn_ = now;
}

void ProgressBar::erase() {
  if (visible_) std::fputs("\r\x1b[K", stderr);
  visible_ = false;
}

}  // namespace extattn::command
