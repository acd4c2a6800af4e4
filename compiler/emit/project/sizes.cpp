#include "sizes.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace o2c {
namespace {

// Arithmetic saturates. That keeps the sign, which is all that a comparison with a stand-in for "no limit" needs.
int64_t saturated(bool negative) { return negative ? INT64_MIN : INT64_MAX; }

// Rounds down, as Python does. Only an empty tensor is divided by 0.
int64_t floor_quotient(int64_t a, int64_t b) {
    if (b == 0) return 0;
    if (a == INT64_MIN && b == -1) return INT64_MAX;
    const bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return was_rounded_up ? a / b - 1 : a / b;
}

}  // namespace

Size Formulas::add(Size::Node node) {
    Size size(0);
    size.node_ = &nodes_.emplace_back(node);
    return size;
}

Size Size::combine(Kind kind, Size a, Size b, Size c) {
    for (Size operand : {a, b, c}) {
        if (operand.node_) return operand.node_->owner->add({operand.node_->owner, kind, a, b, c});
    }
    Formulas scratch;
    return scratch.add({&scratch, kind, a, b, c}).value();
}

int64_t Size::value() const {
    if (!node_) return number_;
    const bool is_stale = node_->kind != kVariable && node_->epoch != node_->owner->epoch_;
    if (is_stale) {
        node_->value = compute(*node_);
        node_->epoch = node_->owner->epoch_;
    }
    return node_->value;
}

int64_t Size::compute(const Node& node) {
    const int64_t a = node.a.value();
    if (node.kind == kIfPositive) return a > 0 ? node.b.value() : node.c.value();
    const int64_t b = node.b.value();
    int64_t result = 0;
    switch (node.kind) {
        case kAdd:
            return __builtin_add_overflow(a, b, &result) ? saturated(a < 0) : result;
        case kSubtract:
            return __builtin_sub_overflow(a, b, &result) ? saturated(a < 0) : result;
        case kMultiply:
            return __builtin_mul_overflow(a, b, &result) ? saturated((a < 0) != (b < 0)) : result;
        case kMin:
            return std::min(a, b);
        case kMax:
            return std::max(a, b);
        case kFloorDiv:
            return floor_quotient(a, b);
        default:
            return node.value;  // of a variable
    }
}

int64_t Size::highest() const { return node_ ? node_->b.value() : number_; }

void Size::set(int64_t value) const {
    if (!node_ || node_->kind != kVariable || value < node_->a.value() || value > highest()) {
        throw std::runtime_error("a size is " + std::to_string(value) + ", outside its bounds");
    }
    node_->value = value;
    ++node_->owner->epoch_;
}

std::vector<int64_t> values(const Sizes& sizes) {
    std::vector<int64_t> numbers;
    for (Size size : sizes) numbers.push_back(size.value());
    return numbers;
}

}  // namespace o2c
