// The framing of a .memfit file, shared by its reader and its writer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace memfit::format {

inline constexpr std::string_view kMagic = "\x89memfit\n";
inline constexpr std::uint8_t kVersion = 2;
inline constexpr std::size_t kHeaderSize = kMagic.size() + 1;

/// A record is a tag byte, a two-byte little-endian payload size and the payload. Tag 0 is space
/// that has not been written yet.
inline constexpr std::size_t kFrameSize = 3;
inline constexpr std::size_t kMaxPayload = 0xffff;
inline constexpr std::size_t kMaxText = 8192;

}  // namespace memfit::format
