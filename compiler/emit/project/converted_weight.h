// Converts a convolution's weight to the cube's layout once, which aclnnConvolution would otherwise do in every run.
// Only the 310P has these functions, so only a calls.cpp for that chip includes this file.
#pragma once

#include <atomic>
#include <cstdio>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "calls.h"

namespace o2c {

class ConvertedWeight {
public:
    // Returns the one conversion that all of a model's calls and variants share. `memory` tells models apart.
    static std::shared_ptr<ConvertedWeight> shared(const Memory& memory, const ConvertOnce& weight) {
        using Key = std::tuple<const void*, size_t, Ints, int64_t>;
        static std::mutex mutex;
        static std::map<Key, std::weak_ptr<ConvertedWeight>> known;
        const std::lock_guard<std::mutex> lock(mutex);
        std::weak_ptr<ConvertedWeight>& entry =
            known[Key(&memory, weight.view.buffer.start, values(weight.view.shape), weight.groups)];
        std::shared_ptr<ConvertedWeight> converted = entry.lock();
        if (!converted) entry = converted = std::make_shared<ConvertedWeight>(memory, weight);
        return converted;
    }

    // A toolkit that cannot convert costs only time, since aclnnConvolution also takes the weight as it is.
    ConvertedWeight(const Memory& memory, const ConvertOnce& weight) {
        try {
            convert(memory, weight);
        } catch (const Failure& failure) {
            static std::atomic<bool> has_warned{false};
            if (!has_warned.exchange(true))
                std::fprintf(stderr, "warning: a weight is converted in every run, because %s\n", failure.what());
            tensor_.reset();
            memory_.reset();
        }
    }

    // Null if the conversion failed. The layout is noted in this very aclTensor, so no other can stand for it.
    aclTensor* tensor() const { return tensor_.get(); }

private:
    using Allocation = std::unique_ptr<void, decltype(&aclrtFree)>;
    using CalculateSize = aclnnStatus(const aclIntArray* shape, bool transposed, int64_t groups, aclDataType,
                                      uint64_t*);
    using Prepare = aclnnStatus(const aclTensor* in, bool transposed, int64_t groups, aclTensor* out, uint64_t*,
                                aclOpExecutor**);

    template <class Function, class... Arguments>
    static void call(const char* name, Arguments... arguments) {
        Function* function = find_function<Function>(name);
        if (!function) throw Failure(-1, std::string("this toolkit lacks ") + name);
        check(function(arguments...), name);
    }

    void convert(const Memory& memory, const ConvertOnce& weight) {
        Handles handles(memory);
        const auto release = [](Handles* held) { held->release(); };
        const std::unique_ptr<Handles, decltype(release)> releaser(&handles, release);

        const Ints shape = values(weight.view.shape), strides = weight.view.checked_strides();
        uint64_t elements = 0;
        call<CalculateSize>("aclnnCalculateConvolutionWeightSize", handles.make(shape), false, weight.groups,
                            ACL_FLOAT16, &elements);
        memory_.reset(Host::allocate(elements * weight.view.buffer.type.bytes));
        tensor_.reset(aclCreateTensor(shape.data(), shape.size(), ACL_FLOAT16, strides.data(), 0, ACL_FORMAT_NCHW,
                                      shape.data(), shape.size(), memory_.get()));
        if (!tensor_) check(-1, "aclCreateTensor");

        aclrtStream stream = nullptr;
        check(aclrtCreateStream(&stream), "aclrtCreateStream");
        const std::unique_ptr<void, decltype(&aclrtDestroyStream)> stream_owner(stream, aclrtDestroyStream);
        uint64_t bytes = 0;
        aclOpExecutor* executor = nullptr;
        call<Prepare>("aclnnTransConvolutionWeightGetWorkspaceSize", handles.make(weight.view), false, weight.groups,
                      tensor_.get(), &bytes, &executor);
        std::unique_ptr<aclOpExecutor, decltype(&aclDestroyAclOpExecutor)> unspent(executor, aclDestroyAclOpExecutor);
        const Allocation workspace(Host::allocate(bytes), aclrtFree);
        call<Launch>("aclnnTransConvolutionWeight", workspace.get(), bytes, unspent.release(), stream);
        check(aclrtSynchronizeStream(stream), "aclnnTransConvolutionWeight");
    }

    Allocation memory_{nullptr, aclrtFree};
    std::unique_ptr<aclTensor, decltype(&aclDestroyTensor)> tensor_{nullptr, aclDestroyTensor};
};

inline aclTensor* Handles::make(const ConvertOnce& weight) {
    if (!converted_weight) converted_weight = ConvertedWeight::shared(memory_, weight);
    return converted_weight->tensor() ? converted_weight->tensor() : make(weight.view);
}

}  // namespace o2c
