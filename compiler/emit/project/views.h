// Buffers, views of them, and where they lie on the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <vector>

#include "acl/acl.h"

namespace o2c {

// A number, or one that only a run knows.
class Size {
public:
    // What stands behind a run-time size. Only a model that has such sizes has sizes.h, which makes them.
    struct Source {
        virtual ~Source() = default;
        virtual int64_t value() = 0;
        virtual int64_t highest() const = 0;
        virtual void set(int64_t value) = 0;
    };

    Size(int64_t number) : number_(number) {}
    explicit Size(Source& source) : source_(&source) {}
    Source* source() const { return source_; }
    bool varies() const { return source_ != nullptr; }
    int64_t value() const { return source_ ? source_->value() : number_; }
    int64_t highest() const { return source_ ? source_->highest() : number_; }
    void set(int64_t value) const {
        if (!source_) throw std::runtime_error("a fixed size cannot be set");
        source_->set(value);
    }

private:
    int64_t number_ = 0;
    Source* source_ = nullptr;
};

using Sizes = std::vector<Size>;
using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;

// Each region is one device allocation.
enum Region { kArena, kWeights, kInterface, kRegionCount };

struct ElementType {
    aclDataType acl;
    size_t bytes;
    const char* npy;
};

struct Buffer {
    Region region;
    size_t start;  // in bytes
    ElementType type;
    int64_t elements;
};

// The arguments of aclCreateTensor. Strides and offset count elements.
struct View {
    View(const Buffer& viewed, Sizes dims) : buffer(viewed), shape(std::move(dims)) {}
    View& at(Size first) {
        offset = first;
        return *this;
    }
    View& strided(Sizes given) {
        strides = std::move(given);
        return *this;
    }
    View& as(aclFormat tag) {
        format = tag;
        return *this;
    }
    View& written(int number = 0) {
        result = number;
        return *this;
    }
    View& measured(int axis) {
        measured_axis = axis;
        return *this;
    }
    bool is_result() const { return result >= 0; }
    bool is_measured() const { return measured_axis >= 0; }
    Size measured_length() const { return shape.at(static_cast<size_t>(measured_axis)); }
    int64_t elements() const;

    // Returns the current strides. Throws if the view would reach outside its buffer.
    Ints checked_strides() const;

    Buffer buffer;
    Sizes shape;
    Sizes strides;  // dense if empty
    Size offset = 0;
    aclFormat format = ACL_FORMAT_ND;
    int result = -1;         // which of its call's results it is, if any
    int measured_axis = -1;  // along which its call finds out the length, if any
};

using Views = std::vector<View>;

Ints values(const Sizes& sizes);

// The sum and the product saturate. That keeps the sign, which is all that a comparison with a bound needs.
int64_t saturated_sum(int64_t a, int64_t b);
int64_t saturated_product(int64_t a, int64_t b);

// The device addresses of the buffers.
class Memory {
public:
    // The caller's own device memory for inputs and outputs, by the start of the buffer that it replaces.
    using Loans = std::map<size_t, char*>;

    char* address(const Buffer& buffer) const;
    void borrow(Loans loans);
    uint64_t version() const { return version_; }  // moves on whenever an input or an output changes its address

    char* regions[kRegionCount] = {};

private:
    Loans loans_;
    uint64_t version_ = 0;
};

}  // namespace o2c
