// The host step for TopK.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calls.h"

namespace o2c::host {

template <class Element>
void top_k_as(Host& host, const View& self, int64_t k, int64_t dim, bool largest, const View& values_out,
              const View& indices_out) {
    const Ints shape = values(self.shape);
    const int64_t length = shape.at(dim);
    if (k < 0 || k > length) throw Failure(-1, "its k is not within the axis");
    if (k == 0 || self.elements() == 0) return;
    const int64_t inner = std::accumulate(shape.begin() + dim + 1, shape.end(), int64_t{1}, std::multiplies<>());
    const int64_t rows = self.elements() / length;
    const std::vector<Element> elements = host.download<Element>(self);
    const auto is_less = [](Element a, Element b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
    std::vector<Element> best(rows * k);
    Ints indices(rows * k), order(length);
    for (int64_t row = 0; row < rows; ++row) {
        const int64_t before = row / inner, after = row % inner;
        const auto at = [&](int64_t index) { return elements[(before * length + index) * inner + after]; };
        const auto comes_first = [&](int64_t a, int64_t b) {
            if (is_less(at(a), at(b))) return !largest;
            if (is_less(at(b), at(a))) return largest;
            return a < b;
        };
        std::iota(order.begin(), order.end(), int64_t{0});
        std::partial_sort(order.begin(), order.begin() + k, order.end(), comes_first);
        for (int64_t rank = 0; rank < k; ++rank) {
            const int64_t place = (before * k + rank) * inner + after;
            best[place] = at(order[rank]);
            indices[place] = order[rank];
        }
    }
    host.upload(values_out, best);
    host.upload(indices_out, indices);
}

// Writes the k largest or smallest elements along `dim`, in order, and their indices. Of equal elements the first
// wins, and NaN counts as largest.
inline void TopK(Host& host, const View& self, Size k, int64_t dim, bool largest, const View& values_out,
                 const View& indices_out) {
    switch (self.buffer.type.acl) {
        case ACL_FLOAT:
            return top_k_as<float>(host, self, k.value(), dim, largest, values_out, indices_out);
        case ACL_DOUBLE:
            return top_k_as<double>(host, self, k.value(), dim, largest, values_out, indices_out);
        case ACL_INT32:
            return top_k_as<int32_t>(host, self, k.value(), dim, largest, values_out, indices_out);
        default:
            return top_k_as<int64_t>(host, self, k.value(), dim, largest, values_out, indices_out);
    }
}

}  // namespace o2c::host
