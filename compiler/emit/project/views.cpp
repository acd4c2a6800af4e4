#include "views.h"

#include <algorithm>

namespace o2c {

int64_t saturated_sum(int64_t a, int64_t b) {
    int64_t sum = 0;
    if (!__builtin_add_overflow(a, b, &sum)) return sum;
    return a < 0 ? INT64_MIN : INT64_MAX;
}

int64_t saturated_product(int64_t a, int64_t b) {
    int64_t product = 0;
    if (!__builtin_mul_overflow(a, b, &product)) return product;
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

Ints values(const Sizes& sizes) {
    Ints numbers;
    for (Size size : sizes) numbers.push_back(size.value());
    return numbers;
}

int64_t View::elements() const {
    int64_t count = 1;
    for (Size length : shape) count = saturated_product(count, length.value());
    return count;
}

Ints View::checked_strides() const {
    const Ints lengths = values(shape);
    const bool is_empty = elements() == 0;
    Ints current = strides.empty() ? Ints(lengths.size()) : values(strides);
    int64_t dense_stride = 1;
    int64_t last_element = offset.value();
    bool negative = false;
    for (size_t axis = lengths.size(); axis-- > 0;) {
        if (strides.empty() || is_empty) current[axis] = dense_stride;
        const int64_t length = std::max<int64_t>(lengths[axis], 1);
        dense_stride = saturated_product(dense_stride, length);
        last_element = saturated_sum(last_element, saturated_product(length - 1, current[axis]));
        negative = negative || lengths[axis] < 0 || current[axis] < 0;
    }
    const bool outside = !is_empty && (offset.value() < 0 || last_element >= buffer.elements);
    if (negative || outside) throw std::runtime_error("a tensor does not fit the memory that was planned for it");
    return current;
}

char* Memory::address(const Buffer& buffer) const {
    if (buffer.region == kInterface && buffer.elements > 0) {  // an empty buffer may share its start with the next
        if (const auto loan = loans_.find(buffer.start); loan != loans_.end()) return loan->second;
    }
    return regions[buffer.region] + buffer.start;
}

void Memory::borrow(Loans loans) {
    if (loans == loans_) return;
    loans_ = std::move(loans);
    ++version_;
}

}  // namespace o2c
