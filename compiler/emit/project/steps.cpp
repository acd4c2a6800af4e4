#include "steps.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace o2c {

uint64_t Step::prepare() {
    if (call_.is_missing) {
        throw Failure(-1, label() +
                              ": this toolkit lacks the function; compile around it, with the file of "
                              "`runner --probe FILE` as --board");
    }
    if (call_.on_host || call_.varies) return 0;
    with_label([&] { build(); });
    return workspace_bytes_;
}

void Step::make_ready(Host& host) {
    with_label([&] {
        if (call_.touches_interface && memory_version_ != memory_.version()) drop_executor();
        if (!executor_) build();
        host.reserve_workspace(workspace_bytes_);
    });
}

void Step::launch(Host& host) {
    if (call_.on_host) {
        with_label([&] { call_.on_host(host); });
    } else {
        launch_on_device(host);
    }
}

void Step::with_label(const std::function<void()>& action) const {
    try {
        action();
    } catch (const Failure& failure) {
        throw Failure(failure.status, label() + ": " + failure.what());
    } catch (const std::runtime_error& failure) {
        throw Failure(-1, label() + ": " + failure.what());
    }
}

void Step::release(const StatusHandler& on_status) noexcept {
    if (executor_) on_status(aclDestroyAclOpExecutor(executor_), "aclDestroyAclOpExecutor");
    on_status(handles_.release(), "destroying the arguments of a call");
    handles_.converted_weight.reset();
}

void Step::build() {
    check(handles_.release(), "destroying its arguments");
    aclOpExecutor* executor = nullptr;
    check(call_.prepare(handles_, &workspace_bytes_, &executor), "GetWorkspaceSize");
    executor_ = executor;
    memory_version_ = memory_.version();
    if (repeatable_ && aclSetAclOpExecutorRepeatable(executor_) != 0) {
        repeatable_ = false;
        aclGetRecentErrMsg();  // or that message would precede a later, real one
    }
}

void Step::drop_executor() {
    if (executor_) check(aclDestroyAclOpExecutor(std::exchange(executor_, nullptr)), "aclDestroyAclOpExecutor");
}

void Step::launch_on_device(Host& host) {
    const View& last = call_.views.back();
    bool has_work = true;
    if (call_.varies) with_label([&] { has_work = reset_for_new_sizes(); });
    if (!has_work) return;
    make_ready(host);
    aclOpExecutor* executor = repeatable_ ? executor_ : std::exchange(executor_, nullptr);  // the launch spends it
    const aclnnStatus status = call_.launch(host.workspace, workspace_bytes_, executor, host.stream);
    if (status != 0) check(status, label());  // builds the label only for a failure
    if (last.is_measured()) with_label([&] { measure(host, last); });
}

// Returns whether there is anything to compute. Not every operator takes an empty tensor.
bool Step::reset_for_new_sizes() {
    const Views& views = call_.views;
    drop_executor();
    if (views.back().is_measured()) {
        const Size length = views.back().measured_length();
        length.set(views.front().elements() == 0 ? 0 : length.highest());
    }
    return std::any_of(views.begin(), views.end(),
                       [](const View& view) { return view.is_result() && view.elements() != 0; });
}

void Step::measure(Host& host, const View& view) {
    host.synchronise();
    int64_t* lengths = nullptr;
    uint64_t rank = 0;
    check(aclGetViewShape(handles_.measured, &lengths, &rank), "aclGetViewShape");
    const std::unique_ptr<int64_t[]> owned(lengths);
    if (rank != view.shape.size()) throw Failure(-1, "its result has an unexpected rank");
    found_length_ = lengths[view.measured_axis];
    if (call_.varies) view.measured_length().set(found_length_);
}

uint64_t Steps::prepare(const Variant& variant, const Memory& memory) {
    variant.add_calls(calls_);
    uint64_t workspace_bytes = 0;
    std::vector<size_t> open_blocks;
    for (Call& call : calls_.list) {
        const size_t number = steps_.size();
        Step& step = steps_.emplace_back(std::move(call), memory);
        workspace_bytes = std::max(workspace_bytes, step.prepare());
        if (step.is("host.If") || step.is("host.While")) open_blocks.push_back(number);
        if (step.is("host.End")) {
            step.partner = open_blocks.back();
            steps_[step.partner].partner = number;
            open_blocks.pop_back();
        }
    }
    return workspace_bytes;
}

void Steps::make_ready(Host& host) {
    for (Step& step : steps_) step.make_ready(host);
}

void Steps::launch(Host& host, const std::function<void(size_t, const Step&)>& after) {
    for (size_t number = 0; number < steps_.size();) {
        Step& step = steps_[number];
        host.skips_block = false;
        step.launch(host);
        if (after) after(number, step);
        const bool repeats = step.call().on_host && step.is("host.End") && steps_[step.partner].is("host.While");
        if (repeats) {
            number = step.partner;
        } else if (host.skips_block) {
            number = step.partner + 1;
        } else {
            ++number;
        }
    }
}

void Steps::release(const StatusHandler& on_status) noexcept {
    for (Step& step : steps_) step.release(on_status);
}

}  // namespace o2c
