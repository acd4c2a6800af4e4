// Runs a list of calls: builds their executors, launches them, and follows If and While.
#pragma once

#include <deque>

#include "calls.h"

namespace o2c {

// Takes the status of releasing something, where nothing may be thrown.
using StatusHandler = std::function<void(int status, const char* what)>;

// A call and its executor. The executor is built once if CANN lets it be repeated and the call has no run-time
// sizes, and otherwise for each launch. It is also built again when an input or an output of the model moves.
class Step {
public:
    Step(Call call, const Memory& memory)
        : call_(std::move(call)), memory_(memory), handles_(memory), repeatable_(!call_.varies) {}

    // Returns the workspace that the call needs, if that can be known before a run.
    uint64_t prepare();
    void make_ready(Host& host);  // does all that precedes the launch of an aclnn call
    void launch(Host& host);
    void release(const StatusHandler& on_status) noexcept;

    bool is(const std::string& name) const { return name == call_.name; }
    std::string label() const { return std::string(call_.name) + " for node '" + call_.node + "'"; }
    const Call& call() const { return call_; }
    int64_t found_length() const { return found_length_; }  // of a result that the call measures

    size_t partner = 0;  // the End of an If or a While, and the other way round

private:
    void with_label(const std::function<void()>& action) const;  // puts the label before what it throws
    void build();
    void drop_executor();
    bool reset_for_new_sizes();
    void launch_on_device(Host& host);
    void measure(Host& host, const View& view);

    Call call_;
    const Memory& memory_;
    Handles handles_;
    aclOpExecutor* executor_ = nullptr;
    uint64_t workspace_bytes_ = 0;
    uint64_t memory_version_ = 0;  // for which the executor was built
    int64_t found_length_ = 0;
    bool repeatable_;  // until CANN refuses that
};

class Steps {
public:
    // Returns the workspace that the calls without run-time sizes need.
    uint64_t prepare(const Variant& variant, const Memory& memory);
    void make_ready(Host& host);  // only for aclnn calls without run-time sizes

    // `after`, if given, is called for each step that has been launched.
    void launch(Host& host, const std::function<void(size_t number, const Step& step)>& after = nullptr);
    void release(const StatusHandler& on_status) noexcept;

    const Views& outputs() const { return calls_.outputs; }

private:
    Calls calls_;
    std::deque<Step> steps_;  // a deque never moves its elements
};

// Launches the steps of a static model all at once, from a capture of the stream.
class Replay {
public:
    virtual ~Replay() = default;

    // Returns false if it has launched nothing, and the caller must launch the steps.
    virtual bool launch(Steps& steps, Host& host) = 0;

    // Frees the capture, which must precede the freeing of its memory. No other is made.
    virtual void release(const StatusHandler& on_status) noexcept = 0;
};

}  // namespace o2c
