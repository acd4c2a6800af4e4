#include "trial.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "elements.h"
#include "steps.h"

namespace o2c {
namespace {

constexpr char kPoison = '\xFF';  // NaN in every float type, so that a result which is not written shows

// The twins of these three are in onnx2cann's deploy/fills.py.
uint32_t scrambled(uint32_t number, uint32_t seed) {
    uint32_t bits = (number + 1) * 0x9E3779B1u + seed * 0x632BE5ABu;
    bits = (bits ^ bits >> 15) * 0x2C1B3C6Du;
    bits = (bits ^ bits >> 12) * 0x297A2D39u;
    return bits ^ bits >> 15;
}

uint64_t element_bits(const Fill& fill, uint64_t position, uint32_t seed) {
    if (!fill.pattern.empty()) return fill.pattern[position % fill.pattern.size()];
    if (fill.period) return fill.first + fill.step * (position / fill.period * fill.multiplier % fill.count);
    const uint32_t random = scrambled(static_cast<uint32_t>(position), seed);
    return (fill.first + fill.step * ((random >> 1) % fill.count)) | (random & 1 ? fill.sign : 0);
}

int64_t sample_position(size_t number, size_t samples, int64_t elements) {
    if (static_cast<int64_t>(samples) == elements) return static_cast<int64_t>(number);
    if (number < 2) return number == 0 ? 0 : elements - 1;
    return scrambled(static_cast<uint32_t>(number), 0) % elements;
}

// Finds the elements of a view in a copy of its allocation.
class Elements {
public:
    Elements(const View& view, std::vector<char>& memory)
        : count(view.elements()),
          type_(view.buffer.type),
          shape_(values(view.shape)),
          strides_(view.checked_strides()),
          offset_(view.offset.value()),
          buffer_(memory.data() + view.buffer.start) {}

    double get(int64_t position) const { return element_at(buffer_, type_.npy, index(position)); }
    void set(int64_t position, uint64_t bits) const {
        std::memcpy(buffer_ + static_cast<size_t>(index(position)) * type_.bytes, &bits, type_.bytes);
    }

    const int64_t count;

private:
    int64_t index(int64_t position) const {
        int64_t index = offset_;
        for (size_t axis = shape_.size(); axis-- > 0;) {
            index += position % shape_[axis] * strides_[axis];
            position /= shape_[axis];
        }
        return index;
    }

    ElementType type_;
    Ints shape_, strides_;
    int64_t offset_;
    char* buffer_;
};

std::vector<char> seeded_memory(const Probe& probe) {
    std::vector<char> memory(probe.bytes, kPoison);
    uint32_t seed = 0;
    for (const Input& input : probe.inputs) {
        const Elements elements(input.view, memory);
        ++seed;
        for (int64_t position = 0; position < elements.count; ++position) {
            elements.set(position, element_bits(input.fill, static_cast<uint64_t>(position), seed));
        }
    }
    return memory;
}

// Returns the largest difference of a sample, or that of the mean magnitude, as a share of the scale.
double error_of(const Expected& expected, std::vector<char>& memory) {
    const Elements elements(expected.view, memory);
    double largest = 0;
    const auto note = [&](double difference) {
        largest = std::isnan(difference) ? INFINITY : std::max(largest, std::abs(difference));
    };
    for (size_t number = 0; number < expected.samples.size(); ++number) {
        const double sample = expected.samples[number];
        const int64_t position = sample_position(number, expected.samples.size(), elements.count);
        if (std::isfinite(sample)) note(elements.get(position) - sample);
    }
    if (std::isfinite(expected.magnitudes)) {
        double magnitudes = 0;
        for (int64_t position = 0; position < elements.count; ++position)
            magnitudes += std::abs(elements.get(position));
        note((magnitudes - expected.magnitudes) / static_cast<double>(elements.count));
    }
    return largest / expected.scale;
}

class Trial {
public:
    Trial(Probe& probe, aclrtStream stream) : probe_(probe), step_(probe.calls.list.at(0), host_) {
        host_.stream = stream;
    }

    ~Trial() {
        aclrtSynchronizeStream(host_.stream);
        step_.release([](int, const char*) {});
        for (char* memory : {host_.workspace, host_.regions[kArena]}) {
            if (memory) aclrtFree(memory);
        }
        aclGetRecentErrMsg();  // or that message would precede the next call's
    }

    Verdict run(int loops) {
        if (step_.call().is_missing) return {Result::kMissing};
        Result if_it_throws = Result::kUntried;
        try {
            std::vector<char> memory = seeded_memory(probe_);
            char* const on_device = host_.regions[kArena] = Host::allocate(memory.size());
            Host::copy(on_device, memory.data(), memory.size(), ACL_MEMCPY_HOST_TO_DEVICE);
            if_it_throws = Result::kRefused;
            step_.prepare();
            if_it_throws = Result::kFailed;
            launch(1);
            Host::copy(memory.data(), on_device, memory.size(), ACL_MEMCPY_DEVICE_TO_HOST);
            Verdict verdict = judge(memory);
            verdict.seconds = launch(loops) / loops;
            return verdict;
        } catch (const std::exception& exception) {
            std::fprintf(stderr, "%s\n", exception.what());
            const Failure* failure = dynamic_cast<const Failure*>(&exception);
            return {if_it_throws, failure ? failure->status : -1};
        }
    }

private:
    // Returns the seconds that it took.
    double launch(int times) {
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < times; ++i) step_.launch(host_);
        check(aclrtSynchronizeStream(host_.stream), step_.label());
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }

    Verdict judge(std::vector<char>& memory) const {
        if (probe_.length >= 0 && step_.found_length() != probe_.length) return {Result::kWrong};
        Verdict verdict;
        for (const Expected& expected : probe_.results) {
            const double error = error_of(expected, memory);
            verdict.error = std::fmax(verdict.error, error);
            if (error > expected.tolerance) verdict.result = Result::kWrong;
        }
        return verdict;
    }

    const Probe& probe_;
    Host host_;
    Step step_;
};

}  // namespace

Verdict try_call(Probe& probe, aclrtStream stream, int loops) { return Trial(probe, stream).run(loops); }

}  // namespace o2c
