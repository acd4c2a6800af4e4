// The vocabulary in which calls.cpp states a model: aclnn calls and their arguments.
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
#include "views.h"

namespace o2c {

struct Failure : std::runtime_error {
    Failure(int code, const std::string& message) : std::runtime_error(message), status(code) {}
    int status;
};

// Throws a Failure that names `what` and carries CANN's own explanation, unless `status` is 0.
void check(int status, const std::string& what);

// Returns a function of the toolkit, or null. Linking to it by name would keep an older toolkit from loading us.
void* find_symbol(const char* name);
template <class Function>
Function* find_function(const char* name) {
    return reinterpret_cast<Function*>(find_symbol(name));
}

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
    explicit Handles(const Memory& memory) : memory_(memory) {}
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

    const Memory& memory_;
    std::vector<std::function<aclnnStatus()>> destroyers_;
};

// The device's memory and stream, as the host uses them.
class Host : public Memory {
public:
    static char* allocate(size_t bytes);
    static void copy(void* to, const void* from, size_t bytes, aclrtMemcpyKind kind);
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
    char* workspace = nullptr;
    bool keeps_workspaces = false;  // whether one that is outgrown must stay, as a capture may hold its address
    std::vector<char*> outgrown_workspaces;
    bool skips_block = false;      // set by an If or a While whose calls are not to run
    mutable bool faulted = false;  // set by a wait that found that some earlier kernel had failed

private:
    char* start_of(const View& view) const;
    uint64_t workspace_bytes_ = 0;
};

using Launch = aclnnStatus(void* workspace, uint64_t bytes, aclOpExecutor* executor, aclrtStream stream);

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
        touches_interface = touches_interface || view.buffer.region == kInterface;
        views.push_back(view);
    }
    void record(const ConvertOnce& weight) { record(weight.view); }
    template <class Other>
    void record(const Other&) {}

    const char* node;
    const char* name;
    Views views;
    bool varies = false;             // whether it has run-time sizes
    bool touches_interface = false;  // whether it reads an input or writes an output
    bool is_missing = false;         // whether the toolkit lacks the function
    Launch* launch = nullptr;
    std::function<aclnnStatus(Handles& handles, uint64_t* bytes, aclOpExecutor** executor)> prepare;
    std::function<void(Host& host)> on_host;
};

class Formulas;

struct Calls {
    template <class Prepare, class... Arguments>
    void add(const char* node, const char* name, Launch* launch, Prepare prepare, Arguments... arguments) {
        Call& call = list.emplace_back(node, name);
        (call.record(arguments), ...);
        call.is_missing = !launch || !prepare;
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
    std::shared_ptr<Formulas> formulas;  // of the run-time sizes, if there are any
};

// These name an operator with both of its phases, for Calls::add, and a step for Calls::add_host.
#define ACLNN(name) \
    #name, find_function<Launch>(#name), find_function<decltype(::name##GetWorkspaceSize)>(#name "GetWorkspaceSize")
#define HOST(name) "host." #name, host::name

struct Port {
    O2cTensor tensor;
    Buffer buffer;
    O2cFrame frame;  // without `pixels` unless the port takes a camera's bytes
};

// Defined in replay.cpp, which only a model that can be captured has.
class Replay;
std::unique_ptr<Replay> make_replay();

struct Variant {
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    void (*add_calls)(Calls& calls);
    std::unique_ptr<Replay> (*make_replay)() = nullptr;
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
