// Implements model.h: owns the device's resources, and launches the calls of calls.cpp.
#include "model.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <deque>
#include <memory>
#include <utility>

#include "checksum.h"
#include "files.h"
#include "steps.h"

namespace o2c {
namespace {

thread_local std::string last_error;

// Runs actions whose exceptions must not escape, and keeps the first failure.
class Outcome {
public:
    template <class Action>
    Outcome& attempt(Action action) noexcept {
        try {
            action();
        } catch (const Failure& failure) {
            fail(failure.status, failure.what());
        } catch (const std::exception& failure) {
            fail(-1, failure.what());
        }
        return *this;
    }
    void record(int status, const char* what) noexcept {
        attempt([&] { check(status, what); });
    }
    int status() const { return status_; }

private:
    void fail(int status, const char* message) {
        if (status_ != 0) return;
        status_ = status;
        last_error = message;
    }
    int status_ = 0;
};

// Returns <call>.<result>.<node>.npy, the name under which `onnx2cann compare --against` looks for a result.
std::string dump_name(size_t call, size_t result, const char* node) {
    char numbers[48];
    std::snprintf(numbers, sizeof numbers, "%04zu.%zu.", call, result);
    std::string name = std::string(node).substr(0, 100);
    std::replace_if(name.begin(), name.end(), [](unsigned char c) { return c > 127 || !std::isalnum(c); }, '_');
    return numbers + name + ".npy";
}

// Adds the caller's device memory for the inputs or the outputs.
void add_loans(Memory::Loans& loans, const std::vector<Port>& ports, const void* const* addresses) {
    constexpr uintptr_t kAlignment = 64;
    for (size_t i = 0; i < ports.size(); ++i) {
        if (ports[i].tensor.bytes == 0) continue;
        const void* address = addresses ? addresses[i] : nullptr;
        if (!address || reinterpret_cast<uintptr_t>(address) % kAlignment != 0) {
            throw Failure(-1, std::string("o2c_run_async: the address of '") + ports[i].tensor.name +
                                  "' is null or no multiple of 64; pass memory from aclrtMalloc");
        }
        loans[ports[i].buffer.start] = static_cast<char*>(const_cast<void*>(address));
    }
}

const O2cTensor* find_port(size_t variant, size_t index, std::vector<Port> Variant::* side) {
    if (variant >= o2c_variant_count()) return nullptr;
    const std::vector<Port>& ports = description().variants[variant].*side;
    return index < ports.size() ? &ports[index].tensor : nullptr;
}

}  // namespace
}  // namespace o2c

using namespace o2c;

struct O2cModel {
    void open(const char* weights_path, int32_t device) {
        const Bytes weights = read_weights(weights_path);
        check(aclrtSetDevice(device), "aclrtSetDevice(" + std::to_string(device) + ")");
        device_ = device;
        warn_of_another_chip();
        check(aclrtCreateContext(&context_, device), "aclrtCreateContext");
        check(aclrtCreateStream(&own_stream_), "aclrtCreateStream");
        for (int region = 0; region < kRegionCount; ++region) {
            host_.regions[region] = Host::allocate(description().region_bytes[region]);
        }
        Host::copy(host_.regions[kWeights], weights.data(), weights.size(), ACL_MEMCPY_HOST_TO_DEVICE);
        uint64_t workspace_bytes = 0;
        for (const Variant& variant : description().variants) {
            Steps& steps = variants_.emplace_back();
            workspace_bytes = std::max(workspace_bytes, steps.prepare(variant, host_));
            replays_.push_back(variant.make_replay ? variant.make_replay() : nullptr);
            if (replays_.back()) host_.keeps_workspaces = true;
        }
        host_.reserve_workspace(workspace_bytes);
    }

    void run(size_t variant, const void* const* inputs, void* const* outputs) {
        start_run(variant);
        check(aclrtSetCurrentContext(context_), "aclrtSetCurrentContext");
        host_.stream = own_stream_;
        host_.borrow({});
        const std::vector<Port>& ports = description().variants[variant].inputs;
        for (size_t i = 0; i < ports.size(); ++i) {
            const void* input = inputs ? inputs[i] : nullptr;
            Host::copy(host_.address(ports[i].buffer), input, ports[i].tensor.bytes, ACL_MEMCPY_HOST_TO_DEVICE);
        }
        launch(variants_[variant], may_replay ? replays_[variant].get() : nullptr);
        const Views& results = variants_[variant].outputs();
        for (size_t i = 0; i < results.size(); ++i) {
            const View& view = results[i];
            view.checked_strides();
            const size_t bytes = static_cast<size_t>(view.elements()) * view.buffer.type.bytes;
            void* output = outputs ? outputs[i] : nullptr;
            Host::copy(output, host_.address(view.buffer), bytes, ACL_MEMCPY_DEVICE_TO_HOST);
            output_shapes.push_back(values(view.shape));
        }
    }

    void run_async(size_t variant, const void* const* inputs, void* const* outputs, aclrtStream stream) {
        start_run(variant);
        Memory::Loans loans;
        add_loans(loans, description().variants[variant].inputs, inputs);
        add_loans(loans, description().variants[variant].outputs, outputs);
        host_.stream = stream;
        host_.borrow(std::move(loans));
        variants_[variant].launch(host_);
        for (const View& view : variants_[variant].outputs()) {
            view.checked_strides();
            output_shapes.push_back(values(view.shape));
        }
    }

    void close(Outcome& outcome) noexcept {
        if (context_) outcome.record(aclrtSetCurrentContext(context_), "aclrtSetCurrentContext");
        if (own_stream_) outcome.record(aclrtSynchronizeStream(own_stream_), "aclrtSynchronizeStream");
        const auto record = [&](int status, const char* what) { outcome.record(status, what); };
        for (const std::unique_ptr<Replay>& replay : replays_) {
            if (replay) replay->release(record);
        }
        for (Steps& steps : variants_) steps.release(record);
        for (char* memory : host_.outgrown_workspaces) outcome.record(aclrtFree(memory), "aclrtFree");
        for (char* memory :
             {host_.workspace, host_.regions[kArena], host_.regions[kWeights], host_.regions[kInterface]}) {
            if (memory) outcome.record(aclrtFree(memory), "aclrtFree");
        }
        if (own_stream_) outcome.record(aclrtDestroyStream(own_stream_), "aclrtDestroyStream");
        if (context_) outcome.record(aclrtDestroyContext(context_), "aclrtDestroyContext");
        if (device_ >= 0) outcome.record(aclrtResetDevice(device_), "aclrtResetDevice");
    }

    std::vector<Ints> output_shapes;  // of the last run
    std::string dump_folder;
    bool may_replay = true;
    bool was_replayed = false;

private:
    static Bytes read_weights(const std::string& path) {
        Bytes content = read_file(path);
        const size_t bytes = description().region_bytes[kWeights];
        const std::string digest = description().weights_digest;
        if (content.size() != bytes + digest.size() || std::string(&content[bytes], digest.size()) != digest) {
            throw Failure(-1, path + " is cut short or belongs to another model; copy the emitted weights.bin again");
        }
        if (crc32(content.data(), bytes) != description().weights_crc) {
            throw Failure(-1, path + " is damaged: its checksum does not match; copy the emitted weights.bin again");
        }
        content.resize(bytes);
        return content;
    }

    // Another chip gets only a warning, because a chip that is newer than the list may well belong to the family.
    static void warn_of_another_chip() {
        const char* soc = aclrtGetSocName();
        const std::vector<std::string>& family = description().family;
        if (!soc || std::find(family.begin(), family.end(), soc) != family.end()) return;
        std::fprintf(stderr, "warning: the model was compiled for %s; emit it again with --soc %s\n", family[0].c_str(),
                     soc);
    }

    void start_run(size_t variant) {
        if (variant >= variants_.size()) throw Failure(-1, "the model has no variant " + std::to_string(variant));
        output_shapes.clear();
        was_replayed = false;
    }

    void launch(Steps& steps, Replay* replay) {
        if (!dump_folder.empty()) return launch_one_by_one(steps);
        host_.faulted = false;
        try {
            was_replayed = replay && replay->launch(steps, host_);
            if (!was_replayed) steps.launch(host_);
            host_.synchronise();
        } catch (const Failure&) {
            // A kernel's failure shows only at a later wait, such as this one, which also leaves the stream idle.
            const bool kernel_failed = aclrtSynchronizeStream(host_.stream) != 0 || host_.faulted;
            if (kernel_failed) launch_one_by_one(steps);  // to learn which kernel it was
            if (!kernel_failed || !std::exchange(was_replayed, false)) throw;
            replay->release([](int, const char*) {});  // only the replay failed, and the plain launches have run
        }
    }

    void launch_one_by_one(Steps& steps) {
        steps.launch(host_, [&](size_t number, const Step& step) {
            check(aclrtSynchronizeStream(host_.stream), step.label());
            if (!dump_folder.empty()) dump(number, step.call());
        });
    }

    void dump(size_t number, const Call& call) const {
        for (const View& view : call.views) {
            if (!view.is_result()) continue;
            const Ints shape = values(view.shape);
            write_file(dump_folder + "/" + dump_name(number, static_cast<size_t>(view.result), call.node),
                       npy_header(view.buffer.type.npy, shape.data(), shape.size()), host_.download<char>(view));
        }
    }

    int32_t device_ = -1;
    aclrtContext context_ = nullptr;
    aclrtStream own_stream_ = nullptr;
    Host host_;
    std::vector<std::unique_ptr<Replay>> replays_;  // for each variant; null if it cannot be captured
    std::deque<Steps> variants_;                    // a deque never moves its elements
};

size_t o2c_variant_count(void) { return description().variants.size(); }
size_t o2c_input_count(void) { return description().variants[0].inputs.size(); }
size_t o2c_output_count(void) { return description().variants[0].outputs.size(); }
const O2cTensor* o2c_input(size_t variant, size_t index) { return find_port(variant, index, &Variant::inputs); }
const O2cTensor* o2c_output(size_t variant, size_t index) { return find_port(variant, index, &Variant::outputs); }
const char* o2c_last_error(void) { return last_error.c_str(); }

const O2cFrame* o2c_frame(size_t variant, size_t input) {
    if (!o2c_input(variant, input)) return nullptr;
    const O2cFrame& frame = description().variants[variant].inputs[input].frame;
    return frame.pixels ? &frame : nullptr;
}

int o2c_init(void) {
    return Outcome().attempt([] { check(aclInit(nullptr), "aclInit"); }).status();
}

int o2c_finalize(void) {
    return Outcome().attempt([] { check(aclFinalize(), "aclFinalize"); }).status();
}

int o2c_create(const char* weights_path, int32_t device, O2cModel** model) {
    std::unique_ptr<O2cModel> created;
    Outcome outcome;
    outcome.attempt([&] {
        if (!weights_path || !model) throw Failure(-1, "o2c_create: an argument is a null pointer");
        *model = nullptr;
        created = std::make_unique<O2cModel>();
        created->open(weights_path, device);
        *model = created.release();
    });
    if (created) created->close(outcome);
    return outcome.status();
}

int o2c_run(O2cModel* model, size_t variant, const void* const* inputs, void* const* outputs) {
    const auto run = [&] {
        if (!model) throw Failure(-1, "o2c_run: the model is a null pointer");
        model->run(variant, inputs, outputs);
    };
    return Outcome().attempt(run).status();
}

int o2c_run_async(O2cModel* model, size_t variant, const void* const* inputs, void* const* outputs, void* stream) {
    const auto run = [&] {
        if (!model || !stream) throw Failure(-1, "o2c_run_async: the model or the stream is a null pointer");
        model->run_async(variant, inputs, outputs, stream);
    };
    return Outcome().attempt(run).status();
}

int o2c_set_replay(O2cModel* model, int enabled) {
    const auto set = [&] {
        if (!model) throw Failure(-1, "o2c_set_replay: the model is a null pointer");
        model->may_replay = enabled != 0;
    };
    return Outcome().attempt(set).status();
}

int o2c_was_replayed(const O2cModel* model) { return model && model->was_replayed; }

int o2c_output_shape(const O2cModel* model, size_t index, int64_t* shape) {
    const auto get = [&] {
        if (!model || index >= model->output_shapes.size())
            throw Failure(-1, "o2c_output_shape: no run gave that output");
        std::copy(model->output_shapes[index].begin(), model->output_shapes[index].end(), shape);
    };
    return Outcome().attempt(get).status();
}

int o2c_set_dump_folder(O2cModel* model, const char* folder) {
    const auto set = [&] {
        if (!model) throw Failure(-1, "o2c_set_dump_folder: the model is a null pointer");
        model->dump_folder = folder ? folder : "";
    };
    return Outcome().attempt(set).status();
}

int o2c_destroy(O2cModel* model) {
    const std::unique_ptr<O2cModel> owned(model);
    Outcome outcome;
    if (owned) owned->close(outcome);
    return outcome.status();
}
