// Implements calls.h: the handles that aclnn takes, and the host's access to the device.
#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "calls.h"

namespace o2c {

void check(int status, const std::string& what) {
    if (status == 0) return;
    const char* explanation = aclGetRecentErrMsg();
    throw Failure(status, what + " failed with status " + std::to_string(status) + ": " +
                              (explanation ? explanation : "CANN gives no reason"));
}

void* find_symbol(const char* name) { return dlsym(RTLD_DEFAULT, name); }

char* Host::allocate(size_t bytes) {
    void* memory = nullptr;  // a size of 0 is an error, yet even an empty tensor needs an address
    check(aclrtMalloc(&memory, std::max<size_t>(bytes, 1), ACL_MEM_MALLOC_HUGE_FIRST),
          "aclrtMalloc of " + std::to_string(bytes) + " bytes");
    return static_cast<char*>(memory);
}

void Host::copy(void* to, const void* from, size_t bytes, aclrtMemcpyKind kind) {
    if (bytes == 0) return;
    if (!to || !from) throw Failure(-1, "o2c_run: an input or an output is a null pointer");
    check(aclrtMemcpy(to, bytes, from, bytes, kind), "aclrtMemcpy");
}

void Host::synchronise() const {
    const int status = aclrtSynchronizeStream(stream);
    faulted = faulted || status != 0;
    check(status, "aclrtSynchronizeStream");
}

void Host::reserve_workspace(uint64_t bytes) {
    if (workspace && bytes <= workspace_bytes_) return;
    if (workspace && keeps_workspaces) {
        outgrown_workspaces.push_back(std::exchange(workspace, nullptr));
    } else if (workspace) {
        synchronise();
        check(aclrtFree(std::exchange(workspace, nullptr)), "aclrtFree");
    }
    workspace = allocate(bytes);
    workspace_bytes_ = bytes;
}

char* Host::start_of(const View& view) const {
    if (!view.strides.empty()) throw Failure(-1, "the host needs a dense tensor");
    view.checked_strides();
    synchronise();
    if (view.elements() == 0) return address(view.buffer);
    return address(view.buffer) + static_cast<size_t>(view.offset.value()) * view.buffer.type.bytes;
}

aclTensor* Handles::make(const View& view) {
    const Ints shape = values(view.shape), strides = view.checked_strides();
    const int64_t offset = view.elements() == 0 ? 0 : view.offset.value();
    // The pointer is always the buffer's own, which is aligned; a part of it is reached through the offset.
    // Where the buffer is only a bound, a dense view at its start is given as the whole storage.
    const Buffer& buffer = view.buffer;
    const bool varies = std::any_of(view.shape.begin(), view.shape.end(), [](Size size) { return size.varies(); });
    const bool whole = view.strides.empty() && offset == 0 && (varies || view.elements() == buffer.elements);
    const Ints storage = whole ? shape : Ints{buffer.elements};
    aclTensor* tensor = aclCreateTensor(shape.data(), shape.size(), buffer.type.acl, strides.data(), offset,
                                        view.format, storage.data(), storage.size(), memory_.address(buffer));
    if (view.is_measured()) measured = tensor;
    return own(tensor, aclDestroyTensor, "aclCreateTensor");
}

aclTensorList* Handles::make(const Views& views) {
    const size_t before = destroyers_.size();
    std::vector<const aclTensor*> tensors;
    for (const View& view : views) tensors.push_back(make(view));
    aclTensorList* list = aclCreateTensorList(tensors.data(), tensors.size());
    if (list) destroyers_.resize(before);  // destroying a list destroys its tensors
    return own(list, aclDestroyTensorList, "aclCreateTensorList");
}

aclIntArray* Handles::make(const Ints& values) {
    return own(aclCreateIntArray(values.data(), values.size()), aclDestroyIntArray, "aclCreateIntArray");
}

aclFloatArray* Handles::make(const Floats& values) {
    return own(aclCreateFloatArray(values.data(), values.size()), aclDestroyFloatArray, "aclCreateFloatArray");
}

int Handles::release() noexcept {
    int first = 0;
    for (const auto& destroy : destroyers_) {
        const int status = destroy();
        if (first == 0) first = status;
    }
    destroyers_.clear();
    return first;
}

}  // namespace o2c
