// Runs the model on files, which it names as ais_bench does.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <map>
#include <memory>
#include <sstream>

#include "files.h"
#include "model.h"

namespace {

namespace fs = std::filesystem;
using o2c::Bytes;

const char* const kUsage = R"(usage: runner [options]
  --input A,B         a .npy or raw .bin file, or a folder of them, for each input; zeros if absent
  --output DIR        writes <input stem>_<output index>.bin there
  --outfmt BIN|NPY    the outputs' format (BIN)
  --loop N            times N runs of each sample (1)
  --warmup-count N    untimed runs before those (1 with --loop, otherwise 0)
  --dump DIR          writes every call's results there; takes one sample
  --probe FILE        instead tries each distinct call alone, --loop times (10), and writes the results as JSON
  --replay 0|1        replays a capture of a static model, where the chip can (1)
  --weights FILE      (weights.bin beside the runner)
  --device N          (0)
)";

// A failure of the model, as opposed to bad usage or an unreadable file.
struct ModelFailure : std::runtime_error {
    using std::runtime_error::runtime_error;
};

void require(int status) {
    if (status != 0) throw ModelFailure(o2c_last_error());
}

using Flags = std::map<std::string, std::string>;

fs::path own_folder(const char* program) {
    std::error_code no_proc;
    const fs::path self = fs::read_symlink("/proc/self/exe", no_proc);
    return (no_proc ? fs::path(program) : self).parent_path();
}

Flags parse_flags(int argc, char** argv) {
    const fs::path weights = own_folder(argv[0]) / "weights.bin";
    Flags flags{{"--input", ""},   {"--output", ""},       {"--outfmt", "BIN"}, {"--loop", ""},
                {"--dump", ""},    {"--warmup-count", ""}, {"--device", "0"},   {"--weights", weights.string()},
                {"--replay", "1"}, {"--probe", ""}};
    for (int i = 1; i < argc; ++i) {
        const std::string word = argv[i];
        const size_t equals = word.find('=');
        const std::string name = word.substr(0, equals);
        if (!flags.count(name)) throw std::runtime_error("unknown option " + name + "; see --help");
        if (equals != std::string::npos) {
            flags[name] = word.substr(equals + 1);
        } else if (i + 1 < argc) {
            flags[name] = argv[++i];
        } else {
            throw std::runtime_error(name + " needs a value");
        }
        if (name == "--probe" && flags[name].empty()) throw std::runtime_error("--probe needs a file to write");
    }
    if (flags["--outfmt"] != "BIN" && flags["--outfmt"] != "NPY") throw std::runtime_error("--outfmt is BIN or NPY");
    return flags;
}

int count_flag(const Flags& flags, const std::string& name, int fallback) {
    const std::string& text = flags.at(name);
    if (text.empty()) return fallback;
    if (text.size() > 9 || text.find_first_not_of("0123456789") != std::string::npos) {
        throw std::runtime_error(name + " needs a whole number, not " + text);
    }
    return std::stoi(text);
}

bool has_extension(const fs::path& path, const char* lower, const char* upper) {
    return path.extension() == lower || path.extension() == upper;
}

// One file for each input.
using Sample = std::vector<fs::path>;

std::vector<Sample> find_samples(const std::string& list) {
    std::vector<Sample> samples(1);
    std::istringstream items(list);
    for (std::string item; std::getline(items, item, ',');) {
        Sample files{item};
        if (fs::is_directory(item)) {
            files.clear();
            for (const fs::path& file : fs::directory_iterator(item)) {
                if (has_extension(file, ".npy", ".NPY") || has_extension(file, ".bin", ".BIN")) files.push_back(file);
            }
            std::sort(files.begin(), files.end());
        }
        if (files.empty()) throw std::runtime_error(item + " holds no .npy or .bin file");
        if (samples[0].empty()) samples.resize(files.size());
        if (files.size() != samples.size()) throw std::runtime_error("each input needs the same number of files");
        for (size_t i = 0; i < files.size(); ++i) samples[i].push_back(files[i]);
    }
    std::map<fs::path, fs::path> by_stem;  // the outputs are named after it
    for (const Sample& sample : samples) {
        if (sample.empty() || by_stem.emplace(sample[0].stem(), sample[0]).second) continue;
        throw std::runtime_error(by_stem[sample[0].stem()].string() + " and " + sample[0].string() +
                                 " would write the same output files; rename or remove one");
    }
    if (!list.empty() && samples[0].size() != o2c_input_count()) {
        throw std::runtime_error("--input needs " + std::to_string(o2c_input_count()) + " paths, separated by commas");
    }
    return samples;
}

struct InputFile {
    explicit InputFile(const fs::path& path) : data(o2c::read_file(path.string())) {
        if (!has_extension(path, ".npy", ".NPY")) return;
        header = o2c::take_npy_header(data);
        if (header.empty()) throw std::runtime_error(path.string() + " is not a .npy file; save it with numpy.save");
    }

    bool fits(const O2cTensor& tensor) const {
        if (data.size() != tensor.bytes) return false;
        return header.empty() || o2c::npy_says(header, tensor.descr, o2c::shape_text(tensor.shape, tensor.rank));
    }

    Bytes data;
    std::string header;  // empty for a raw file
};

size_t pick_variant(const Sample& sample, const std::vector<InputFile>& files) {
    std::vector<size_t> fitting;
    std::string accepted_shapes;
    for (size_t variant = 0; variant < o2c_variant_count(); ++variant) {
        bool fits = true;
        accepted_shapes += "\n ";
        for (size_t i = 0; i < files.size(); ++i) {
            const O2cTensor& tensor = *o2c_input(variant, i);
            fits = fits && files[i].fits(tensor);
            accepted_shapes += std::string(" ") + tensor.dtype + o2c::shape_text(tensor.shape, tensor.rank) + " of " +
                               std::to_string(tensor.bytes) + " bytes;";
        }
        if (fits) fitting.push_back(variant);
    }
    if (fitting.size() == 1 || files.empty()) return fitting[0];
    const char* cause = fitting.empty() ? " does not fit the model" : " fits several shapes, so give it as .npy";
    throw std::runtime_error(sample[0].string() + cause + ". It takes, in row-major order:" + accepted_shapes);
}

// Returns the milliseconds that each timed run took, in ascending order.
template <class Run>
std::vector<double> time_runs(const Flags& flags, Run run) {
    const int loops = std::max(count_flag(flags, "--loop", 1), 1);
    const int warmups = count_flag(flags, "--warmup-count", flags.at("--loop").empty() ? 0 : 1);
    for (int i = 0; i < warmups; ++i) run();
    std::vector<double> times;
    for (int i = 0; i < loops; ++i) {
        const auto start = std::chrono::steady_clock::now();
        run();
        const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
        times.push_back(time.count());
    }
    std::sort(times.begin(), times.end());
    return times;
}

// Returns the bytes of an output in the shape that a run gave it.
size_t bytes_for_shape(const O2cTensor& tensor, const std::vector<int64_t>& shape) {
    size_t bytes = std::stoul(tensor.descr + 2);  // the width follows the byte order and the kind, as in "<f4"
    for (size_t axis = 0; axis < tensor.rank; ++axis) bytes *= static_cast<size_t>(shape[axis]);
    return bytes;
}

void run_sample(O2cModel* model, const Sample& sample, const Flags& flags) {
    const std::vector<InputFile> files(sample.begin(), sample.end());
    const size_t variant = pick_variant(sample, files);
    std::vector<Bytes> zeros(o2c_input_count()), results(o2c_output_count());
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    for (size_t i = 0; i < zeros.size(); ++i) {
        if (files.empty()) zeros[i].resize(o2c_input(variant, i)->bytes);
        inputs.push_back(files.empty() ? zeros[i].data() : files[i].data.data());
    }
    for (size_t i = 0; i < results.size(); ++i) {
        results[i].resize(o2c_output(variant, i)->bytes);
        outputs.push_back(results[i].data());
    }

    const std::vector<double> times =
        time_runs(flags, [&] { require(o2c_run(model, variant, inputs.data(), outputs.data())); });
    const std::string stem = files.empty() ? "pure_infer_data" : sample[0].stem().string();
    std::cout << stem << ": " << times.size() << " runs, copies included: min " << times.front() << " ms, median "
              << times[times.size() / 2] << " ms, max " << times.back() << " ms"
              << (o2c_was_replayed(model) ? ", replayed\n" : "\n");

    if (flags.at("--output").empty()) return;
    for (size_t i = 0; i < results.size(); ++i) {
        const O2cTensor& tensor = *o2c_output(variant, i);
        std::vector<int64_t> shape(tensor.rank);
        require(o2c_output_shape(model, i, shape.data()));
        results[i].resize(bytes_for_shape(tensor, shape));
        const std::string path = flags.at("--output") + "/" + stem + "_" + std::to_string(i);
        if (flags.at("--outfmt") == "NPY") {
            o2c::write_file(path + ".npy", o2c::npy_header(tensor.descr, shape.data(), tensor.rank), results[i]);
        } else {
            o2c::write_file(path + ".bin", "", results[i]);
        }
    }
}

void run_samples(const std::vector<Sample>& samples, const Flags& flags) {
    const std::string& dump = flags.at("--dump");
    O2cModel* created = nullptr;
    require(o2c_create(flags.at("--weights").c_str(), count_flag(flags, "--device", 0), &created));
    std::unique_ptr<O2cModel, int (*)(O2cModel*)> model(created, o2c_destroy);
    require(o2c_set_replay(model.get(), count_flag(flags, "--replay", 1)));
    if (!dump.empty()) require(o2c_set_dump_folder(model.get(), dump.c_str()));
    for (const Sample& sample : samples) run_sample(model.get(), sample, flags);
    require(o2c_destroy(model.release()));
}

// Becomes the probe, which is a program of its own because it needs the library's insides.
[[noreturn]] void probe(const fs::path& program, const Flags& flags) {
    for (const std::string name : {"--input", "--output", "--dump"}) {
        if (!flags.at(name).empty()) throw std::runtime_error("--probe makes its own data; leave out " + name);
    }
    const std::string device = std::to_string(count_flag(flags, "--device", 0));
    const std::string loops = std::to_string(std::max(count_flag(flags, "--loop", 10), 1));
    execl(program.c_str(), program.c_str(), flags.at("--probe").c_str(), device.c_str(), loops.c_str(), nullptr);
    throw std::runtime_error("cannot start " + program.string() +
                             "; build the whole project, and keep it beside the runner");
}

void run(const Flags& flags) {
    const std::vector<Sample> samples = find_samples(flags.at("--input"));
    const std::string& dump = flags.at("--dump");
    if (!dump.empty() && samples.size() > 1) throw std::runtime_error("--dump takes one sample, not a folder of them");
    for (const std::string& folder : {flags.at("--output"), dump}) {
        if (!folder.empty()) fs::create_directories(folder);
    }
    require(o2c_init());
    try {
        run_samples(samples, flags);
    } catch (const std::exception&) {
        o2c_finalize();  // the failure to report is the first one
        throw;
    }
    require(o2c_finalize());
}

}  // namespace

// Exit status: 0 done; 1 the model failed; 2 bad usage or an unreadable input.
int main(int argc, char** argv) {
    if (argc == 2 && (argv[1] == std::string("--help") || argv[1] == std::string("-h"))) {
        std::cout << kUsage;
        return 0;
    }
    try {
        const Flags flags = parse_flags(argc, argv);
        if (!flags.at("--probe").empty()) probe(own_folder(argv[0]) / "probe", flags);
        run(flags);
        return 0;
    } catch (const std::exception& failure) {
        std::cerr << "error: " << failure.what() << "\n";
        return dynamic_cast<const ModelFailure*>(&failure) ? 1 : 2;
    }
}
