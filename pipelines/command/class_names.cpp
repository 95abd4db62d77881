#include "pipelines/command/class_names.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

namespace extattn::command {
namespace {

// Text that is not UTF-8 stays as it is.
std::string case_folded(std::string_view text) {
  constexpr int options = UTF8PROC_STABLE | UTF8PROC_COMPAT | UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD;
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
      static_cast<utf8proc_ssize_t>(text.size()), &mapped,
      static_cast<utf8proc_option_t>(options));  // NOLINT(*EnumCastOutOfRange): they are flags.
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(mapped, std::free);
  if (size == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  return size < 0 ? std::string(text) : std::string(mapped, mapped + size);
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Separators between words go. At an end or between digits they mean something: "B-", "1-2".
std::string plain_spelling(std::string_view name) {
  constexpr std::string_view separators = " _-/:";
  std::string text = case_folded(name);
  text.erase(text.find_last_not_of(' ') + 1);
  text.erase(0, text.find_first_not_of(' '));
  std::string plain;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t word = std::min(text.find_first_not_of(separators, at), text.size());
    if (word == at) {
      plain += text[at++];
      continue;
    }
    if (at == 0 || word == text.size() || (is_digit(text[at - 1]) && is_digit(text[word]))) {
      plain += '-';
    }
    at = word;
  }
  return plain;
}

}  // namespace

ClassNames::ClassNames(const std::vector<std::string>& labels)
    : exact_(labels.begin(), labels.end()) {
  for (const std::string_view label : exact_) {
    whole_[plain_spelling(label)].insert(label);
    for (std::size_t at = 0; at < label.size();) {
      const std::size_t end = std::min(label.find(", ", at), label.size());
      synonyms_[plain_spelling(label.substr(at, end - at))].insert(label);
      at = end + 2;
    }
  }
}

std::set<std::string_view> ClassNames::meant_by(const std::string& name) const {
  if (const auto found = exact_.find(name); found != exact_.end()) return {*found};
  const std::string plain = plain_spelling(name);
  for (const Index* index : {&whole_, &synonyms_}) {
    if (const auto found = index->find(plain); found != index->end()) return found->second;
  }
  return {};
}

}  // namespace extattn::command
