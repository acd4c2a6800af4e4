// The connection to the device's process, and the runtime's functions.
#include "wire.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>

extern char** environ;

namespace wire {
namespace {

constexpr int kMostAxes = 8;
constexpr aclError kInvalidParameter = 100000;
constexpr int kCrash = -1;   // CRASH in faults.py
constexpr int kBroken = 70;  // the exit status for a leak, or a lost connection

// Plain data, so that it outlives the application's static destructors.
pid_t server = 0;
FILE* requests = nullptr;
FILE* replies = nullptr;
thread_local char recent_error[2048];

[[noreturn]] void die(const char* cause) {
    std::fprintf(stderr, "error: the host device %s; set ONNX2CANN_HOST_PYTHON to a Python with onnx2cann\n", cause);
    _exit(kBroken);
}

void start_server() {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) die("has no socket");
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    const char* python = std::getenv("ONNX2CANN_HOST_PYTHON");
    const char* command[] = {python ? python : "python3", "-P", "-m", "onnx2cann.compiler.run.host.server", nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    if (posix_spawnp(&server, command[0], &actions, nullptr, const_cast<char**>(command), environ)) die("cannot start");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    requests = fdopen(ends[0], "w");
    replies = fdopen(dup(ends[0]), "r");
}

// The server looks for leaks once the connection ends.
__attribute__((destructor)) void stop_server() {
    if (!server) return;
    shutdown(fileno(requests), SHUT_WR);
    int status = 0;
    waitpid(server, &status, 0);
    if (status != 0) _exit(kBroken);
}

}  // namespace

bool lacks(const char* function) {
    const char* listed = std::getenv("ONNX2CANN_HOST_LACK");
    return listed && ("," + std::string(listed) + ",").find("," + std::string(function) + ",") != std::string::npos;
}

std::string json(double number) {
    if (std::isnan(number)) return "NaN";
    if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
    char text[32];
    std::snprintf(text, sizeof text, "%.17e", number);
    return text;
}

std::string json(const char* text) {
    if (!text) return "null";
    std::string quoted = "\"";
    for (; *text; ++text) {
        char escape[8];
        std::snprintf(escape, sizeof escape, "\\u%04x", static_cast<unsigned char>(*text));
        quoted += escape;
    }
    return quoted + "\"";
}

Reply exchange(const std::string& request, const void* sent, void* received, size_t bytes) {
    static std::mutex& mutex = *new std::mutex;  // never destroyed, so that static destructors may call
    const std::lock_guard<std::mutex> lock(mutex);
    if (!server) start_server();
    std::fputs(request.c_str(), requests);
    if (sent) std::fwrite(sent, 1, bytes, requests);
    std::fflush(requests);
    Reply reply{};
    char line[sizeof recent_error];
    int message = 0;
    if (!std::fgets(line, sizeof line, replies) ||
        std::sscanf(line, "%d %" SCNu64 " %" SCNu64 " %n", &reply.status, &reply.handle, &reply.size, &message) != 3) {
        die("stopped");
    }
    if (reply.status == kCrash) {
        std::signal(SIGSEGV, SIG_DFL);  // or a sanitizer would take it for a fault of the application
        std::raise(SIGSEGV);
    }
    if (reply.status != 0) std::sscanf(line + message, "%[^\n]", recent_error);
    if (reply.status == 0 && received && std::fread(received, 1, bytes, replies) != bytes) die("stopped");
    return reply;
}

}  // namespace wire

using namespace wire;

// As on a device, reading the message clears it.
const char* aclGetRecentErrMsg() {
    thread_local char message[sizeof recent_error];
    std::snprintf(message, sizeof message, "%s", recent_error);
    recent_error[0] = '\0';
    return message[0] ? message : nullptr;
}

aclError aclInit(const char*) { return ask(__func__).status; }
aclError aclFinalize() { return ask(__func__).status; }
aclError aclrtSetDevice(int32_t device) { return ask(__func__, device).status; }
aclError aclrtResetDevice(int32_t device) { return ask(__func__, device).status; }
const char* aclrtGetSocName() { return std::getenv("ONNX2CANN_HOST_SOC"); }
aclError aclrtCreateContext(aclrtContext* context, int32_t device) { return ask(__func__, device).into(context); }
aclError aclrtDestroyContext(aclrtContext context) { return ask(__func__, context).status; }
aclError aclrtSetCurrentContext(aclrtContext context) { return ask(__func__, context).status; }
aclError aclrtGetCurrentContext(aclrtContext* context) { return ask(__func__).into(context); }
aclError aclrtCreateStream(aclrtStream* stream) { return ask(__func__).into(stream); }
aclError aclrtSynchronizeStream(aclrtStream stream) { return ask(__func__, stream).status; }
aclError aclrtDestroyStream(aclrtStream stream) { return ask(__func__, stream).status; }
aclError aclrtMalloc(void** address, size_t bytes, aclrtMemMallocPolicy) { return ask(__func__, bytes).into(address); }
aclError aclrtFree(void* address) { return ask(__func__, address).status; }

aclError aclrtMemcpy(void* to, size_t capacity, const void* from, size_t bytes, aclrtMemcpyKind kind) {
    const bool upload = kind == ACL_MEMCPY_HOST_TO_DEVICE;
    if (!to || !from) return kInvalidParameter;
    if (upload) return exchange(request(__func__, upload, bytes, to, capacity), from, nullptr, bytes).status;
    return exchange(request(__func__, upload, bytes, from, capacity), nullptr, to, bytes).status;
}

// Older toolkits lack these.
namespace present {

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode) {
    return ask(__func__, stream, mode).status;
}
aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* instance) { return ask(__func__, stream).into(instance); }
aclError aclmdlRIExecuteAsync(aclmdlRI instance, aclrtStream stream) { return ask(__func__, instance, stream).status; }
aclError aclmdlRIDestroy(aclmdlRI instance) { return ask(__func__, instance).status; }

aclError aclsysGetCANNVersion(aclCANNPackageName, aclCANNPackageVersion* version) {
    *version = {"host", {}};
    return 0;
}

}  // namespace present

MAY_BE_LACKING(aclmdlRICaptureBegin, aclmdlRICaptureBegin)
MAY_BE_LACKING(aclmdlRICaptureEnd, aclmdlRICaptureEnd)
MAY_BE_LACKING(aclmdlRIExecuteAsync, aclmdlRIExecuteAsync)
MAY_BE_LACKING(aclmdlRIDestroy, aclmdlRIDestroy)
MAY_BE_LACKING(aclsysGetCANNVersion, aclsysGetCANNVersion)

aclTensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType type, const int64_t* strides,
                           int64_t offset, aclFormat format, const int64_t* storage, uint64_t storage_rank,
                           void* data) {
    using Ints = List<int64_t>;
    return ask(__func__, Ints{shape, rank}, type, Ints{strides, rank}, offset, format, Ints{storage, storage_rank},
               data)
        .as<aclTensor>();
}

aclTensorList* aclCreateTensorList(const aclTensor* const* tensors, uint64_t count) {
    return ask(__func__, List<const aclTensor*>{tensors, count}).as<aclTensorList>();
}

aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count) {
    return ask(__func__, List<int64_t>{values, count}).as<aclIntArray>();
}

aclFloatArray* aclCreateFloatArray(const float* values, uint64_t count) {
    return ask(__func__, List<float>{values, count}).as<aclFloatArray>();
}

aclScalar* aclCreateScalar(void* value, aclDataType type) {
    return ask(__func__, List<uint8_t>{static_cast<uint8_t*>(value), element_bytes(type)}, type).as<aclScalar>();
}

// The caller frees the lengths with delete[].
aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** lengths, uint64_t* rank) {
    struct {
        int64_t rank;
        int64_t lengths[kMostAxes];
    } shape;
    const int status = exchange(request(__func__, tensor), nullptr, &shape, sizeof shape).status;
    if (status != 0) return status;
    *rank = static_cast<uint64_t>(shape.rank);
    *lengths = new int64_t[*rank];
    std::copy_n(shape.lengths, *rank, *lengths);
    return 0;
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return ask(__func__, tensor).status; }
aclnnStatus aclDestroyTensorList(const aclTensorList* list) { return ask(__func__, list).status; }
aclnnStatus aclDestroyIntArray(const aclIntArray* array) { return ask(__func__, array).status; }
aclnnStatus aclDestroyFloatArray(const aclFloatArray* array) { return ask(__func__, array).status; }
aclnnStatus aclDestroyScalar(const aclScalar* scalar) { return ask(__func__, scalar).status; }
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) { return ask(__func__, executor).status; }
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) { return ask(__func__, executor).status; }
