// The vocabulary in which probes.cpp states each distinct call, its seeded inputs and what it should give.
#pragma once

#include "calls.h"

namespace o2c {

// Gives the bits of each element of an input, in row-major order. Its twin is Fill in onnx2cann's deploy/fills.py.
struct Fill {
    uint64_t first, step, count;    // an element is `first + step * n`, for some n below `count`
    uint64_t sign;                  // a bit that is set at random
    uint64_t period, multiplier;    // n is `position / period * multiplier % count`, or random if the period is 0
    std::vector<uint64_t> pattern;  // if there is one, it is repeated instead
};

struct Input {
    View view;
    Fill fill;
};

// What the simulator gave for a result.
struct Expected {
    View view;
    double tolerance;             // as a share of `scale`
    double scale;                 // the largest magnitude
    double magnitudes;            // the sum of them all; NaN if some are not finite
    std::vector<double> samples;  // at seeded positions
};

struct Probe {
    const char* label;
    const char* description;  // the JSON members that say which call this is
    size_t bytes = 0;         // of the one allocation that holds its tensors
    Calls calls;              // of which there is one
    std::vector<Input> inputs;
    std::vector<Expected> results;
    int64_t length = -1;  // that the call should measure, if any
};

// Defined in probes.cpp.
extern const char* const kCompiledFor;
extern const std::vector<void (*)(Probe&)> kProbes;

}  // namespace o2c
