#include "machine/size.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

namespace memfit::machine {
namespace {

template <typename Operation>
Size combine(const Size& left, const Size& right, Operation operation) {
  if (!left.bytes || !right.bytes) {
    return left.bytes ? right : left;
  }
  return known(operation(*left.bytes, *right.bytes));
}

}  // namespace

Size least(const Size& left, const Size& right) {
  return combine(left, right, [](Bytes a, Bytes b) { return std::min(a, b); });
}

Size minus(const Size& left, const Size& right) {
  return combine(left, right, [](Bytes a, Bytes b) { return a - std::min(a, b); });
}

Size plus(const Size& left, const Size& right) {
  return combine(left, right, [](Bytes a, Bytes b) { return a + std::min(b, kUnlimited - a); });
}

Size times(const Size& size, Bytes factor) {
  return combine(size, known(factor), [](Bytes a, Bytes b) {
    return b != 0 && a > kUnlimited / b ? kUnlimited : a * b;
  });
}

Size either(const Size& preferred, const Size& fallback) {
  return preferred.bytes || !fallback.bytes ? preferred : fallback;
}

std::string in_gibibytes(const Size& size) {
  if (!size.bytes) {
    return "an unknown amount";
  }
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.2f GiB", static_cast<double>(*size.bytes) / (1 << 30));
  return text.data();
}

}  // namespace memfit::machine
