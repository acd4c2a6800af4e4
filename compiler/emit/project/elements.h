// Reads an element of any type as a number.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

namespace o2c {

template <class Element>
Element load(const char* bytes) {
    Element element;
    std::memcpy(&element, bytes, sizeof element);
    return element;
}

inline double from_float16(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double sign = bits >> 15 ? -1 : 1;
    if (exponent == 31) return fraction ? NAN : sign * INFINITY;
    return sign * (exponent ? std::ldexp(1024 + fraction, exponent - 25) : std::ldexp(fraction, -24));
}

inline double from_bfloat16(uint16_t bits) {
    const uint32_t widened = uint32_t{bits} << 16;
    return load<float>(reinterpret_cast<const char*>(&widened));
}

// `descr` names the type as a .npy file does, with a kind and a width: "<f4". bfloat16 is "|V2".
inline double element_at(const char* data, const char* descr, int64_t index) {
    const char kind = descr[1];
    const int width = descr[2] - '0';
    const char* bytes = data + index * width;
    if (kind == 'V') return from_bfloat16(load<uint16_t>(bytes));
    if (kind == 'f' && width == 2) return from_float16(load<uint16_t>(bytes));
    if (kind == 'f') return width == 4 ? load<float>(bytes) : load<double>(bytes);
    uint64_t bits = 0;
    std::memcpy(&bits, bytes, static_cast<size_t>(width));
    if (kind != 'i') return static_cast<double>(bits);
    const int unused_bits = 64 - 8 * width;
    return static_cast<double>(static_cast<int64_t>(bits << unused_bits) >> unused_bits);
}

}  // namespace o2c
