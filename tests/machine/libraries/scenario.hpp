// The machine that a stand-in library describes: lines of "key=value" in the file that
// MEMFIT_TEST_SCENARIO names. A handle is the address of the prefix of its keys.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <string>

#define STAND_IN extern "C" __attribute__((visibility("default")))

namespace scenario {

using Handle = const std::string*;

inline const std::map<std::string, std::string>& entries() {
  static const auto loaded = [] {
    std::map<std::string, std::string> found;
    std::ifstream file(std::getenv("MEMFIT_TEST_SCENARIO"));
    for (std::string key, value; std::getline(file, key, '=') && std::getline(file, value);) {
      found[key] = value;
    }
    return found;
  }();
  return loaded;
}

inline bool has(const std::string& key) { return entries().contains(key); }

inline std::uint64_t number(const std::string& key) {
  return has(key) ? std::stoull(entries().at(key)) : 0;
}

inline int status(const std::string& key) { return static_cast<int>(number(key)); }

inline Handle handle(const std::string& list, std::uint64_t index) {
  static std::set<std::string> prefixes;
  return &*prefixes.insert(list + '.' + std::to_string(index) + '.').first;
}

/// These give `missing` where the scenario has no such key.
template <typename Number>
int give(const std::string& key, Number* out, int missing) {
  if (!has(key)) {
    return missing;
  }
  *out = static_cast<Number>(number(key));
  return 0;
}

inline int give_text(const std::string& key, char* out, std::size_t length, int missing) {
  if (!has(key)) {
    return missing;
  }
  std::snprintf(out, length, "%s", entries().at(key).c_str());
  return 0;
}

/// From 32 hex digits.
inline void give_uuid(const std::string& key, std::uint8_t* out) {
  for (std::size_t index = 0; has(key) && index < 16; ++index) {
    out[index] =
        static_cast<std::uint8_t>(std::stoi(entries().at(key).substr(2 * index, 2), nullptr, 16));
  }
}

}  // namespace scenario
