// Arithmetic in which an unknown operand gives an unknown result, with its reason.
#pragma once

#include <limits>

#include "memfit/machine.hpp"

namespace memfit::machine {

using Bytes = std::uint64_t;

inline constexpr Bytes kUnlimited = std::numeric_limits<Bytes>::max();

inline Size known(Bytes bytes) { return {bytes, ""}; }
inline Size unknown(std::string reason) { return {std::nullopt, std::move(reason)}; }

Size least(const Size& left, const Size& right);
/// Stops at 0.
Size minus(const Size& left, const Size& right);
/// These two stop at kUnlimited.
Size plus(const Size& left, const Size& right);
Size times(const Size& size, Bytes factor);
/// The first that is known, or else the first.
Size either(const Size& preferred, const Size& fallback);

/// For sentences: "62.47 GiB".
std::string in_gibibytes(const Size& size);

}  // namespace memfit::machine
