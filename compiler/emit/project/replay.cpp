// Captures the launches of a static model on its second run, and replays them from then on.
#include <utility>

#include "steps.h"

namespace o2c {
namespace {

// The toolkit's functions, which are stated here because the headers of older ones lack them.
struct CaptureFunctions {
    using Instance = void*;                 // aclmdlRI
    static constexpr int kThreadLocal = 1;  // the mode in which other threads stay free to copy memory

    using Begin = aclError(aclrtStream, int mode);
    using End = aclError(aclrtStream, Instance*);
    using Execute = aclError(Instance, aclrtStream);
    using Destroy = aclError(Instance);

    bool exist() const { return begin && end && execute && destroy; }

    Begin* begin = find_function<Begin>("aclmdlRICaptureBegin");
    End* end = find_function<End>("aclmdlRICaptureEnd");
    Execute* execute = find_function<Execute>("aclmdlRIExecuteAsync");
    Destroy* destroy = find_function<Destroy>("aclmdlRIDestroy");
};

class StreamReplay : public Replay {
public:
    bool launch(Steps& steps, Host& host) override {
        if (has_ended_ || !functions_.exist()) return false;
        // A kernel's first launch loads its binary, with copies that a capture forbids.
        if (!std::exchange(has_run_, true)) return false;
        if ((instance_ || capture(steps, host)) && functions_.execute(instance_, host.stream) == 0) return true;
        release([](int, const char*) {});
        aclGetRecentErrMsg();  // or that message would precede a later, real one
        return false;
    }

    void release(const StatusHandler& on_status) noexcept override {
        has_ended_ = true;
        if (instance_) on_status(functions_.destroy(std::exchange(instance_, nullptr)), "aclmdlRIDestroy");
    }

private:
    bool capture(Steps& steps, Host& host) {
        steps.make_ready(host);
        if (functions_.begin(host.stream, CaptureFunctions::kThreadLocal) != 0) return false;
        bool is_whole = true;
        try {
            steps.launch(host);
        } catch (const std::exception&) {
            is_whole = false;  // if the fault is not the capture's, the plain launches will report it
        }
        CaptureFunctions::Instance instance = nullptr;
        if (functions_.end(host.stream, &instance) != 0) return false;
        instance_ = instance;
        return is_whole;
    }

    CaptureFunctions functions_;
    CaptureFunctions::Instance instance_ = nullptr;
    bool has_run_ = false;
    bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<Replay> make_replay() { return std::make_unique<StreamReplay>(); }

}  // namespace o2c
