// Reads and writes raw and .npy files.
#pragma once

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace o2c {

using Bytes = std::vector<char>;

inline Bytes read_file(const std::string& path) {
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    const std::streamoff size = file.tellg();
    const bool plausible = size >= 0 && size < (std::streamoff{1} << 40);  // a folder reports the largest size
    Bytes content(plausible ? static_cast<size_t>(size) : 0);
    if (!plausible || !file.seekg(0).read(content.data(), size)) {
        throw std::runtime_error("cannot read " + path + "; check that it is a file, and readable");
    }
    return content;
}

// Writes under another name first, so that a failure leaves no half of a file.
inline void write_file(const std::string& path, const std::string& header, const Bytes& data) {
    const std::string partial = path + ".partial";
    std::ofstream file(partial, std::ios::binary);
    file << header;
    file.write(data.data(), static_cast<std::streamsize>(data.size()));
    file.close();
    if (!file || std::rename(partial.c_str(), path.c_str()) != 0) {
        std::remove(partial.c_str());
        throw std::runtime_error("cannot write " + path + "; check the folder and its free space");
    }
}

// Returns a shape as a Python tuple.
inline std::string shape_text(const int64_t* shape, size_t rank) {
    std::string text = "(";
    for (size_t axis = 0; axis < rank; ++axis) {
        if (axis > 0) text += ", ";
        text += std::to_string(shape[axis]);
    }
    return text + (rank == 1 ? ",)" : ")");
}

// A .npy file starts with a magic string, a version of two bytes, and the length of the header's text. That length is
// little-endian, and takes two bytes in version 1 and four in later ones.
constexpr size_t kNpyVersionAt = 6, kNpyLengthAt = 8, kNpy1TextAt = 10, kNpy2TextAt = 12;

inline std::string npy_header(const char* descr, const int64_t* shape, size_t rank) {
    std::string text = std::string("{'descr': '") + descr + "', 'fortran_order': False, 'shape': ";
    text += shape_text(shape, rank) + ", }";
    while ((kNpy1TextAt + text.size() + 1) % 64 != 0) text += ' ';  // aligns the data that follows the newline
    text += '\n';
    return std::string("\x93NUMPY\x01\x00", kNpyLengthAt) + static_cast<char>(text.size() % 256) +
           static_cast<char>(text.size() / 256) + text;
}

// Whether a header is that of a row-major array of this type and shape.
inline bool npy_says(const std::string& header, const std::string& descr, const std::string& shape) {
    const auto says = [&](const std::string& text) { return header.find(text) != std::string::npos; };
    return says("'" + descr + "'") && says("'fortran_order': False") && says(shape);
}

// Removes the header from the content of a .npy file, and returns it. Empty if there is no such header.
inline std::string take_npy_header(Bytes& content) {
    if (content.size() < kNpy2TextAt || std::string(content.data(), kNpyVersionAt) != "\x93NUMPY") return "";
    const size_t start = content[kNpyVersionAt] == 1 ? kNpy1TextAt : kNpy2TextAt;
    size_t length = 0;
    for (size_t byte = start; byte > kNpyLengthAt; --byte) {
        length = length * 256 + static_cast<unsigned char>(content[byte - 1]);
    }
    if (length > content.size() - start) return "";
    const std::string header(content.data() + start, length);
    content.erase(content.begin(), content.begin() + static_cast<std::ptrdiff_t>(start + length));
    return header;
}

}  // namespace o2c
