// The vocabulary in which calls.cpp states a model: buffers, views of them, and aclnn calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "acl/acl.h"
#include "aclnn/acl_meta.h"
#include "model.h"
#include "sizes.h"

namespace o2c {

struct Failure : std::runtime_error {
    Failure(int code, const std::string& message) : std::runtime_error(message), status(code) {}
    int status;
};

// Throws a Failure that names `what` and carries CANN's own explanation, unless `status` is 0.
void check(int status, const std::string& what);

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

// A convolution's weight, to be passed in the cube's layout. converted_weight.h has the rest.
struct ConvertOnce {
    View view;
    int64_t groups;
};
class ConvertedWeight;

template <class Number>
struct Scalar {
    Number value;
    aclDataType type;
};
inline Scalar<double> real(double value) { return {value, ACL_DOUBLE}; }
inline Scalar<int64_t> integer(int64_t value) { return {value, ACL_INT64}; }
inline Scalar<uint64_t> natural(uint64_t value) { return {value, ACL_UINT64}; }
inline Scalar<bool> boolean(bool value) { return {value, ACL_BOOL}; }

// Turns arguments into CANN's handles, and owns those for as long as an executor may use them.
class Handles {
public:
    explicit Handles(char* const* regions) : regions_(regions) {}
    Handles(const Handles&) = delete;
    Handles& operator=(const Handles&) = delete;

    aclTensor* make(const View& view);
    aclTensor* make(const ConvertOnce& weight);
    aclTensorList* make(const Views& views);
    aclIntArray* make(const Ints& values);
    aclIntArray* make(const Sizes& sizes) { return make(values(sizes)); }
    int64_t make(Size size) { return size.value(); }
    aclFloatArray* make(const Floats& values);
    char* make(const char* text) { return const_cast<char*>(text); }  // some prototypes lack the const
    template <class Number>
    aclScalar* make(Scalar<Number> scalar) {
        return own(aclCreateScalar(&scalar.value, scalar.type), aclDestroyScalar, "aclCreateScalar");
    }
    template <class Plain>
    Plain make(Plain value) {
        return value;
    }

    // Destroys every handle, and returns the first status that is not 0.
    int release() noexcept;

    const aclTensor* measured = nullptr;                // the result whose length the call finds out, if any
    std::shared_ptr<ConvertedWeight> converted_weight;  // outlives release(), which precedes every new executor

private:
    template <class Handle>
    Handle* own(Handle* handle, aclnnStatus (*destroy)(const Handle*), const char* creator) {
        if (!handle) check(-1, creator);
        destroyers_.push_back([=] { return destroy(handle); });
        return handle;
    }

    char* const* regions_;
    std::vector<std::function<aclnnStatus()>> destroyers_;
};

// The device's memory and stream, as the host uses them.
class Host {
public:
    static char* allocate(size_t bytes);
    static void copy(void* to, const void* from, size_t bytes, aclrtMemcpyKind kind);
    char* address(const Buffer& buffer) const { return regions[buffer.region] + buffer.start; }
    void synchronise() const;

    // Calls with run-time sizes may need more than was known at start-up.
    void reserve_workspace(uint64_t bytes);

    // These take a dense view, and first wait for the calls that are under way.
    template <class Element>
    std::vector<Element> download(const View& view) const {
        char* const start = start_of(view);
        std::vector<Element> elements(static_cast<size_t>(view.elements()) * view.buffer.type.bytes / sizeof(Element));
        copy(elements.data(), start, elements.size() * sizeof(Element), ACL_MEMCPY_DEVICE_TO_HOST);
        return elements;
    }
    template <class Element>
    void upload(const View& view, const std::vector<Element>& elements) const {
        char* const start = start_of(view);
        const size_t bytes = elements.size() * sizeof(Element);
        if (bytes != static_cast<size_t>(view.elements()) * view.buffer.type.bytes)
            throw Failure(-1, "its result does not fit");
        copy(start, elements.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE);
    }

    aclrtStream stream = nullptr;
    char* regions[kRegionCount] = {};
    char* workspace = nullptr;
    bool skips_block = false;      // set by an If or a While whose calls are not to run
    mutable bool faulted = false;  // set by a wait that found that some earlier kernel had failed

private:
    char* start_of(const View& view) const;
    uint64_t workspace_bytes_ = 0;
};

// One aclnn call, in its two phases; or a step on the host.
struct Call {
    Call(const char* nodes, const char* function) : node(nodes), name(function) {}

    // Each overload records an argument: its views, and whether it has a run-time size.
    void record(Size size) { varies = varies || size.varies(); }
    void record(const Sizes& sizes) {
        for (Size size : sizes) record(size);
    }
    void record(const Views& list) {
        for (const View& view : list) record(view);
    }
    void record(const View& view) {
        record(view.shape);
        record(view.strides);
        record(view.offset);
        views.push_back(view);
    }
    void record(const ConvertOnce& weight) { record(weight.view); }
    template <class Other>
    void record(const Other&) {}

    const char* node;
    const char* name;
    Views views;
    bool varies = false;  // whether it has run-time sizes
    aclnnStatus (*launch)(void* workspace, uint64_t bytes, aclOpExecutor* executor, aclrtStream stream) = nullptr;
    std::function<aclnnStatus(Handles& handles, uint64_t* bytes, aclOpExecutor** executor)> prepare;
    std::function<void(Host& host)> on_host;
};

struct Calls : Formulas {
    template <class Prepare, class... Arguments>
    void add(const char* node, const char* name, decltype(Call::launch) launch, Prepare prepare,
             Arguments... arguments) {
        Call& call = list.emplace_back(node, name);
        (call.record(arguments), ...);
        call.launch = launch;
        call.prepare = [=](Handles& handles, uint64_t* bytes, aclOpExecutor** executor) {
            return prepare(handles.make(arguments)..., bytes, executor);
        };
    }

    template <class Function, class... Arguments>
    void add_host(const char* node, const char* name, Function function, Arguments... arguments) {
        Call& call = list.emplace_back(node, name);
        (call.record(arguments), ...);
        call.on_host = [=](Host& host) { function(host, arguments...); };
    }

    std::vector<Call> list;
    Views outputs;
};

// These name an operator with both of its phases, for Calls::add, and a step for Calls::add_host.
#define ACLNN(name) #name, name, name##GetWorkspaceSize
#define HOST(name) "host." #name, host::name

struct Port {
    O2cTensor tensor;
    Buffer buffer;
    O2cFrame frame;  // without `pixels` unless the port takes a camera's bytes
};

struct Variant {
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    void (*add_calls)(Calls& calls);
};

struct Description {
    size_t region_bytes[kRegionCount];
    const char* weights_digest;  // ends the weights file, so that another model's is noticed
    uint32_t weights_crc;
    std::vector<std::string> family;  // the chip that it was compiled for, then the others of its kind
    std::vector<Variant> variants;
};

// Defined in calls.cpp.
const Description& description();

}  // namespace o2c
