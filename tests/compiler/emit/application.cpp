// Two models in one process, on the application's own context, stream and device memory. test_application.py runs it.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "acl/acl.h"
#include "finder.h"
#include "model.h"

#define EXPECT(condition) \
    if (!(condition))     \
    std::fprintf(stderr, "line %d: %s %s\n", __LINE__, o2c_last_error(), finder_last_error()), std::exit(1)

using Bytes = std::vector<char>;

Bytes read(const char* path, size_t size) {
    Bytes content(size);
    FILE* file = std::fopen(path, "rb");
    EXPECT(file && std::fread(content.data(), 1, size, file) == size && std::fclose(file) == 0);
    return content;
}

void write(const char* path, const Bytes& content) {
    FILE* file = std::fopen(path, "wb");
    EXPECT(file && std::fwrite(content.data(), 1, content.size(), file) == content.size() && std::fclose(file) == 0);
}

struct OnDevice {
    explicit OnDevice(size_t bytes) : size(bytes) { EXPECT(!aclrtMalloc(&address, size, ACL_MEM_MALLOC_HUGE_FIRST)); }
    ~OnDevice() { EXPECT(!aclrtFree(address)); }
    void set(const Bytes& content) {
        EXPECT(!aclrtMemcpy(address, size, content.data(), size, ACL_MEMCPY_HOST_TO_DEVICE));
    }
    Bytes get() const {
        Bytes content(size);
        EXPECT(!aclrtMemcpy(content.data(), size, address, size, ACL_MEMCPY_DEVICE_TO_HOST));
        return content;
    }
    size_t size;
    void* address = nullptr;
};

Bytes run_plain(O2cModel* plain, const Bytes& x) {
    Bytes y(o2c_output(1, 0)->bytes), copy(x.size());
    const void* inputs[] = {x.data()};
    void* outputs[] = {y.data(), copy.data()};
    EXPECT(!o2c_run(plain, 1, inputs, outputs) && copy == x);
    return y;
}

Bytes run_finder(FinderModel* finder) {
    const Bytes frame = read("frame.bin", finder_input(0, 0)->bytes);
    std::vector<Bytes> results;
    std::vector<void*> outputs;
    for (size_t i = 0; i < finder_output_count(); ++i) results.emplace_back(finder_output(0, i)->bytes);
    for (Bytes& result : results) outputs.push_back(result.data());
    const void* inputs[] = {frame.data()};
    EXPECT(!finder_run(finder, 0, inputs, outputs.data()));
    return results[0];
}

void run_on_device(O2cModel* plain, aclrtStream stream, const Bytes& x, const Bytes& want) {
    OnDevice input(x.size()), first(want.size()), second(want.size()), copy(x.size());
    const void* inputs[] = {input.address};
    void* outputs[] = {first.address, copy.address};

    // The host device runs nothing before a wait. So the input may come late, unless it is copied or waited for.
    EXPECT(!o2c_run_async(plain, 1, inputs, outputs, stream));
    outputs[0] = second.address;
    EXPECT(!o2c_run_async(plain, 1, inputs, outputs, stream));
    input.set(x);
    EXPECT(first.get() != want && !aclrtSynchronizeStream(stream));
    EXPECT(first.get() == want && second.get() == want && copy.get() == x);

    // A capture allows neither a copy nor a wait.
    aclmdlRI captured = nullptr;
    second.set(Bytes(want.size()));
    EXPECT(!aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    EXPECT(!o2c_run_async(plain, 1, inputs, outputs, stream) && !aclmdlRICaptureEnd(stream, &captured));
    EXPECT(!aclmdlRIExecuteAsync(captured, stream) && !aclrtSynchronizeStream(stream) && second.get() == want);
    EXPECT(!aclmdlRIDestroy(captured));

    inputs[0] = static_cast<char*>(input.address) + 4;
    EXPECT(o2c_run_async(plain, 1, inputs, outputs, stream) == -1 && std::strstr(o2c_last_error(), "'x'"));
    EXPECT(o2c_run_async(plain, 1, nullptr, outputs, stream) == -1 && !*finder_last_error());
}

int main(int, char** weights) {
    aclrtContext context = nullptr, current = nullptr;
    aclrtStream stream = nullptr;
    O2cModel* plain = nullptr;
    FinderModel* finder = nullptr;
    EXPECT(!aclInit(nullptr) && !aclrtSetDevice(0) && !aclrtGetCurrentContext(&context) && !aclrtCreateStream(&stream));
    EXPECT(!o2c_create(weights[1], 0, &plain) && !finder_create(weights[2], 0, &finder));

    const Bytes x = read("x.bin", o2c_input(1, 0)->bytes), y = run_plain(plain, x), boxes = run_finder(finder);
    EXPECT(!o2c_was_replayed(plain) && run_plain(plain, Bytes(x.size())) != y && o2c_was_replayed(plain));

    EXPECT(!aclrtSetCurrentContext(context));
    run_on_device(plain, stream, x, y);
    EXPECT(!aclrtGetCurrentContext(&current) && current == context);

    // The application's memory is freed by now, and the model is back on its own.
    EXPECT(run_plain(plain, x) == y && o2c_was_replayed(plain));
    EXPECT(!o2c_set_replay(plain, 0) && run_plain(plain, x) == y && !o2c_was_replayed(plain));
    EXPECT(!o2c_destroy(plain) && run_finder(finder) == boxes && !finder_destroy(finder));
    EXPECT(!aclrtSetCurrentContext(context) && !aclrtDestroyStream(stream) && !aclrtResetDevice(0) && !aclFinalize());
    write("y.bin", y);
    write("boxes.bin", boxes);
}
