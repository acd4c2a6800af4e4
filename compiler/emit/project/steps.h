// Runs a list of calls: builds their executors, launches them, and follows If and While.
#pragma once

#include <deque>

#include "calls.h"

namespace o2c {

// Takes the status of releasing something, where nothing may be thrown.
using StatusHandler = std::function<void(int status, const char* what)>;

// A call and its executor. The executor is built once if CANN lets it be repeated and the call has no run-time
// sizes, and otherwise for each launch.
class Step {
public:
    Step(Call call, char* const* regions) : call_(std::move(call)), handles_(regions) {}

    // Returns the workspace that the call needs, if that can be known before a run.
    uint64_t prepare();
    void launch(Host& host);
    void release(const StatusHandler& on_status) noexcept;

    bool is(const std::string& name) const { return name == call_.name; }
    std::string label() const { return std::string(call_.name) + " for node '" + call_.node + "'"; }
    const Call& call() const { return call_; }

    size_t partner = 0;  // the End of an If or a While, and the other way round

private:
    void with_label(const std::function<void()>& action) const;  // puts the label before what it throws
    void build();
    bool reset_for_new_sizes();
    void launch_on_device(Host& host);
    void measure(Host& host, const View& view);

    Call call_;
    Handles handles_;
    aclOpExecutor* executor_ = nullptr;
    uint64_t workspace_bytes_ = 0;
    bool repeatable_ = false;
};

class Steps {
public:
    // Returns the workspace that the calls without run-time sizes need.
    uint64_t prepare(const Variant& variant, char* const* regions);

    // `after`, if given, is called for each step that has been launched.
    void launch(Host& host, const std::function<void(size_t number, const Step& step)>& after = nullptr);
    void release(const StatusHandler& on_status) noexcept;

    const Views& outputs() const { return calls_.outputs; }

private:
    Calls calls_;
    std::deque<Step> steps_;  // a deque never moves its elements
};

}  // namespace o2c
