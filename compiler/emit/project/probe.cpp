// `runner --probe`: tries every distinct call, and writes what became of each as JSON.
//
// A worker process makes the calls, and another takes over after one that fails or crashes. A worker is this program
// started anew, because CANN does not support a process that was only forked.
#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cctype>
#include <cstdlib>

#include "files.h"
#include "trial.h"

extern char** environ;

namespace o2c {
namespace {

constexpr int kReports = 3;  // the descriptor on which a worker writes a Board, and then a Verdict for each call
constexpr unsigned kPatience = 300;  // the seconds after which a call that hangs is ended with SIGALRM
const char* const kResultNames[] = {"ok", "missing", "refused", "failed", "crashed", "wrong", "untried"};

struct Board {
    char soc[64];
    char toolkit[128];
};

std::string toolkit_version() {
    constexpr int kWholePackage = 0;  // ACL_PKG_NAME_CANN
    char version[4096] = {};          // more than an aclCANNPackageVersion, which starts with the version as text
    const auto ask = find_function<aclError(int, void*)>("aclsysGetCANNVersion");
    if (ask && ask(kWholePackage, version) == 0 && version[0]) return version;
    aclGetRecentErrMsg();
    const char* home = std::getenv("ASCEND_HOME_PATH");
    utsname system{};
    uname(&system);
    std::ifstream file(std::string(home ? home : "") + "/" + system.machine + "-linux/ascend_toolkit_install.info");
    for (std::string line; std::getline(file, line);) {
        if (line.rfind("version=", 0) == 0) return line.substr(line.find('=') + 1);
    }
    return "unknown";
}

template <class Record>
void report(const Record& record) {
    if (write(kReports, &record, sizeof record) != sizeof record) throw std::runtime_error("cannot report a result");
}

// CANN, from aclInit to aclFinalize.
struct Session {
    ~Session() {
        if (stream) aclrtDestroyStream(stream);
        if (device >= 0) aclrtResetDevice(device);
        aclFinalize();
    }
    int device = -1;
    aclrtStream stream = nullptr;
};

void work(size_t first, int device, int loops) {
    const rlimit no_core_files{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_files);
    fcntl(kReports, F_SETFD, FD_CLOEXEC);  // or a process that CANN starts would hold it open
    alarm(kPatience);
    check(aclInit(nullptr), "aclInit");
    Session session;
    check(aclrtSetDevice(device), "aclrtSetDevice(" + std::to_string(device) + ")");
    session.device = device;
    check(aclrtCreateStream(&session.stream), "aclrtCreateStream");
    Board board{};
    const char* soc = aclrtGetSocName();
    std::snprintf(board.soc, sizeof board.soc, "%s", soc ? soc : kCompiledFor);
    std::snprintf(board.toolkit, sizeof board.toolkit, "%s", toolkit_version().c_str());
    report(board);
    for (size_t number = first; number < kProbes.size(); ++number) {
        alarm(kPatience);
        Probe probe;
        kProbes[number](probe);
        const Verdict verdict = try_call(probe, session.stream, loops);
        report(verdict);
        // After a kernel's fault or a failed copy, the device may fail every later call of this process.
        if (verdict.result == Result::kFailed || verdict.result == Result::kUntried) break;
    }
}

// A worker, as the first process sees it.
class Worker {
public:
    Worker(size_t first, const char* device, const char* loops) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
        reports_ = ends[0];
        const std::string number = std::to_string(first);
        const char* command[] = {"probe", "--worker", number.c_str(), device, loops, nullptr};
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], kReports);
        const int failed = posix_spawn(&id_, "/proc/self/exe", &actions, nullptr, const_cast<char**>(command), environ);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
        if (failed) throw std::runtime_error("cannot start a process; check that /proc is mounted");
    }

    // A record is small enough to cross a pipe in one piece.
    template <class Record>
    bool receive(Record& record) const {
        return read(reports_, &record, sizeof record) == sizeof record;
    }

    // Returns the signal that ended it, or else its exit status.
    int wait() const {
        close(reports_);
        int status = 0;
        waitpid(id_, &status, 0);
        return WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
    }

private:
    pid_t id_ = 0;
    int reports_ = -1;
};

std::vector<Verdict> try_all(Board& board, const char* device, const char* loops) {
    std::vector<Verdict> verdicts;
    do {
        const Worker worker(verdicts.size(), device, loops);
        if (!worker.receive(board)) {
            worker.wait();
            if (verdicts.empty()) throw Failure(-1, "the device does not start, so nothing is written; check --device");
            std::fputs("warning: the device does not start again, so the other calls stay untried\n", stderr);
            verdicts.resize(kProbes.size(), {Result::kUntried});
            break;
        }
        bool has_stopped = false;  // of its own accord
        for (Verdict verdict; worker.receive(verdict);) {
            verdicts.push_back(verdict);
            has_stopped = verdict.result == Result::kFailed || verdict.result == Result::kUntried;
        }
        const int ending = worker.wait();
        if (!has_stopped && verdicts.size() < kProbes.size()) verdicts.push_back({Result::kCrashed, ending});
    } while (verdicts.size() < kProbes.size());
    return verdicts;
}

std::string json_text(const char* text) {
    std::string quoted = "\"";
    for (; *text; ++text) {
        if (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\') quoted += *text;
    }
    return quoted + "\"";
}

std::string json_number(double number) {
    char text[32];
    std::snprintf(text, sizeof text, "%.4e", number);
    return std::isfinite(number) ? text : "null";
}

void probe_board(const std::string& path, const char* device, const char* loops) {
    const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
    if (access(folder.c_str(), W_OK) != 0) throw std::runtime_error("cannot write " + path + "; check its folder");
    Board board{};
    const std::vector<Verdict> verdicts = try_all(board, device, loops);
    std::string entries;
    size_t good = 0;
    for (size_t number = 0; number < verdicts.size(); ++number) {
        const Verdict& verdict = verdicts[number];
        const std::string result = kResultNames[static_cast<int>(verdict.result)];
        Probe probe;
        kProbes[number](probe);
        if (verdict.result == Result::kOk) {
            ++good;
        } else {
            std::printf("%s: %s\n", result.c_str(), probe.label);
        }
        if (verdict.result == Result::kUntried) continue;
        entries += std::string(entries.empty() ? "\n {" : ",\n {") + probe.description + ", \"result\": \"" + result +
                   "\", \"status\": " + std::to_string(verdict.status) + ", \"error\": " + json_number(verdict.error) +
                   ", \"seconds\": " + json_number(verdict.seconds) + "}";
    }
    const std::string head =
        "{\"format\": 1, \"soc\": " + json_text(board.soc) + ", \"toolkit\": " + json_text(board.toolkit);
    write_file(path, head + ", \"calls\": [" + entries + "\n]}\n", {});
    std::printf("%s: %zu of %zu distinct calls work on %s with toolkit %s\n", path.c_str(), good, verdicts.size(),
                board.soc, board.toolkit);
    if (good < verdicts.size()) std::puts("To compile around the others, give that file to onnx2cann as --board.");
}

}  // namespace
}  // namespace o2c

// Exit status: 0 the file is written, whatever it says; 1 the device does not start; 2 bad usage.
int main(int argc, char** argv) {
    try {
        if (argc == 5 && argv[1] == std::string("--worker")) {
            o2c::work(std::stoul(argv[2]), std::stoi(argv[3]), std::stoi(argv[4]));
        } else if (argc == 4) {
            o2c::probe_board(argv[1], argv[2], argv[3]);
        } else {
            throw std::runtime_error("start this program with `runner --probe FILE`");
        }
        return 0;
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "error: %s\n", failure.what());
        return dynamic_cast<const o2c::Failure*>(&failure) ? 1 : 2;
    }
}
