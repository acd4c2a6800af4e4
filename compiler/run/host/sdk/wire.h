// Forwards a C call to the Python process that plays the device. server.py describes the protocol.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "aclnn/acl_meta.h"

namespace wire {

constexpr aclnnStatus kNullPointer = 161001;

template <class Item>
struct List {
    const Item* items;
    uint64_t count;
};

std::string json(double number);
std::string json(const char* text);
inline std::string json(char* text) { return json(static_cast<const char*>(text)); }
inline std::string json(float number) { return json(static_cast<double>(number)); }

template <class Word>
std::string json(Word word) {
    if constexpr (std::is_pointer_v<Word>) {
        return std::to_string(reinterpret_cast<uintptr_t>(word));
    } else {
        return std::to_string(+word);  // the plus turns an enum or a bool into an integer
    }
}

template <class Item>
std::string json(List<Item> list) {
    std::string text = "[";
    for (uint64_t i = 0; list.items && i < list.count; ++i) {
        if (i > 0) text += ",";
        text += json(list.items[i]);
    }
    return text + "]";
}

struct Reply {
    int status;
    uint64_t handle;
    uint64_t size;

    template <class Handle>
    Handle* as() const {
        return reinterpret_cast<Handle*>(handle);
    }

    // Passes the handle through an output parameter, and returns the status.
    template <class Handle>
    int into(Handle** result) const {
        if (status == 0) *result = as<Handle>();
        return status;
    }
};

// Sends the request, and then `bytes` from `sent`, or reads `bytes` into `received` after the reply. Either may be
// null.
Reply exchange(const std::string& request, const void* sent, void* received, size_t bytes);

template <class... Arguments>
std::string request(const char* function, Arguments... arguments) {
    std::string text = "[" + json(function);
    ((text += "," + json(arguments)), ...);
    return text + "]\n";
}

template <class... Arguments>
Reply ask(const char* function, Arguments... arguments) {
    return exchange(request(function, arguments...), nullptr, nullptr, 0);
}

template <class... Arguments>
aclnnStatus prepare(const char* function, uint64_t* bytes, aclOpExecutor** executor, Arguments... arguments) {
    if (!bytes || !executor) return kNullPointer;
    const Reply reply = ask(function, arguments...);
    *bytes = reply.size;
    return reply.into(executor);
}

// Whether ONNX2CANN_HOST_LACK lists the function.
bool lacks(const char* function);

}  // namespace wire

// Exports present::name as an indirect function, for which dlsym gives null if `listed_as` is to be lacking.
#define MAY_BE_LACKING(name, listed_as)                                                                            \
    extern "C" {                                                                                                   \
    static decltype(&present::name) resolve_##name() { return wire::lacks(#listed_as) ? nullptr : present::name; } \
    decltype(present::name) name __attribute__((ifunc("resolve_" #name)));                                         \
    }
