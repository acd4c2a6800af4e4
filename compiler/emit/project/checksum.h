// The CRC-32 of zlib and PNG.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace o2c {

inline uint32_t crc32(const char* data, size_t size) {
    constexpr uint32_t kReversedPolynomial = 0xEDB88320;
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ (remainder & 1 ? kReversedPolynomial : 0);
        table[byte] = remainder;
    }
    uint32_t crc = ~uint32_t{0};
    for (size_t i = 0; i < size; ++i) crc = (crc >> 8) ^ table[(crc ^ static_cast<unsigned char>(data[i])) & 0xFF];
    return ~crc;
}

}  // namespace o2c
