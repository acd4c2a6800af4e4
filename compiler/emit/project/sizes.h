// Integers that may be known only at run time, such as the number of boxes that a picture gave.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

namespace o2c {

class Formulas;

// A number, a variable that a step sets, or a formula of other sizes.
class Size {
public:
    Size(int64_t number) : number_(number) {}
    bool varies() const { return node_ != nullptr; }
    int64_t value() const;
    int64_t highest() const;  // of a variable
    void set(int64_t value) const;

    friend Size operator+(Size a, Size b) { return combine(kAdd, a, b); }
    friend Size operator-(Size a, Size b) { return combine(kSubtract, a, b); }
    friend Size operator*(Size a, Size b) { return combine(kMultiply, a, b); }
    friend Size min(Size a, Size b) { return combine(kMin, a, b); }
    friend Size max(Size a, Size b) { return combine(kMax, a, b); }
    friend Size floor_div(Size a, Size b) { return combine(kFloorDiv, a, b); }
    friend Size if_positive(Size test, Size then, Size otherwise) {
        return combine(kIfPositive, test, then, otherwise);
    }

private:
    friend class Formulas;
    enum Kind { kVariable, kAdd, kSubtract, kMultiply, kMin, kMax, kFloorDiv, kIfPositive };
    struct Node;
    static int64_t compute(const Node& node);
    static Size combine(Kind kind, Size a, Size b, Size c = 0);

    int64_t number_;
    Node* node_ = nullptr;
};

struct Size::Node {
    Formulas* owner;
    Kind kind;
    Size a, b, c;  // the operands; for a variable, its bounds
    int64_t value = 0;
    uint64_t epoch = 0;  // when `value` was computed
};

using Sizes = std::vector<Size>;

// Owns the variables and formulas of one list of calls.
class Formulas {
public:
    Formulas() = default;
    Formulas(const Formulas&) = delete;
    Formulas& operator=(const Formulas&) = delete;

    Size variable(int64_t lowest, int64_t highest) { return add({this, Size::kVariable, lowest, highest, 0}); }

private:
    friend class Size;
    Size add(Size::Node node);

    std::deque<Size::Node> nodes_;
    uint64_t epoch_ = 1;  // moves on whenever a variable is set
};

std::vector<int64_t> values(const Sizes& sizes);

}  // namespace o2c
