#include "sizes.h"

#include <algorithm>
#include <deque>

namespace o2c {

// A variable, or a formula of other sizes.
class Formula : public Size::Source {
public:
    enum Kind { kVariable, kAdd, kSubtract, kMultiply, kMin, kMax, kFloorDiv, kIfPositive };

    Formula(Formulas& formulas, Kind kind, Size a, Size b, Size c)
        : owner(formulas), kind_(kind), a_(a), b_(b), c_(c) {}
    int64_t value() override;
    int64_t highest() const override { return b_.value(); }
    void set(int64_t value) override;

    Formulas& owner;

private:
    Kind kind_;
    Size a_, b_, c_;  // the operands; for a variable, its bounds
    int64_t value_ = 0;
    uint64_t epoch_ = 0;  // when the value was computed
};

// The variables and formulas of one list of calls.
class Formulas {
public:
    Size add(Formula::Kind kind, Size a, Size b, Size c) { return Size(list_.emplace_back(*this, kind, a, b, c)); }

    uint64_t epoch = 1;  // moves on whenever a variable is set

private:
    std::deque<Formula> list_;  // a deque never moves its elements
};

namespace {

int64_t saturated_difference(int64_t a, int64_t b) {
    int64_t difference = 0;
    if (!__builtin_sub_overflow(a, b, &difference)) return difference;
    return a < 0 ? INT64_MIN : INT64_MAX;
}

// Rounds down, as Python does. Only an empty tensor is divided by 0.
int64_t floor_quotient(int64_t a, int64_t b) {
    if (b == 0) return 0;
    if (a == INT64_MIN && b == -1) return INT64_MAX;
    const bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return was_rounded_up ? a / b - 1 : a / b;
}

int64_t compute(Formula::Kind kind, Size a, Size b, Size c) {
    switch (kind) {
        case Formula::kAdd:
            return saturated_sum(a.value(), b.value());
        case Formula::kSubtract:
            return saturated_difference(a.value(), b.value());
        case Formula::kMultiply:
            return saturated_product(a.value(), b.value());
        case Formula::kMin:
            return std::min(a.value(), b.value());
        case Formula::kMax:
            return std::max(a.value(), b.value());
        case Formula::kFloorDiv:
            return floor_quotient(a.value(), b.value());
        default:
            return a.value() > 0 ? b.value() : c.value();
    }
}

Size combine(Formula::Kind kind, Size a, Size b, Size c = 0) {
    for (Size operand : {a, b, c}) {
        if (operand.varies()) return static_cast<Formula*>(operand.source())->owner.add(kind, a, b, c);
    }
    return compute(kind, a, b, c);
}

}  // namespace

int64_t Formula::value() {
    const bool is_stale = kind_ != kVariable && epoch_ != owner.epoch;
    if (is_stale) {
        value_ = compute(kind_, a_, b_, c_);
        epoch_ = owner.epoch;
    }
    return value_;
}

void Formula::set(int64_t value) {
    if (kind_ != kVariable || value < a_.value() || value > highest()) {
        throw std::runtime_error("a size is " + std::to_string(value) + ", outside its bounds");
    }
    value_ = value;
    ++owner.epoch;
}

Size variable(Calls& calls, int64_t lowest, int64_t highest) {
    if (!calls.formulas) calls.formulas = std::make_shared<Formulas>();
    return calls.formulas->add(Formula::kVariable, lowest, highest, 0);
}

Size operator+(Size a, Size b) { return combine(Formula::kAdd, a, b); }
Size operator-(Size a, Size b) { return combine(Formula::kSubtract, a, b); }
Size operator*(Size a, Size b) { return combine(Formula::kMultiply, a, b); }
Size min(Size a, Size b) { return combine(Formula::kMin, a, b); }
Size max(Size a, Size b) { return combine(Formula::kMax, a, b); }
Size floor_div(Size a, Size b) { return combine(Formula::kFloorDiv, a, b); }
Size if_positive(Size test, Size then, Size otherwise) { return combine(Formula::kIfPositive, test, then, otherwise); }

}  // namespace o2c
