// Tries one call on the device.
#pragma once

#include <cmath>

#include "probe.h"

namespace o2c {

// kUntried is for a failure that is not the call's, such as a lack of memory for its tensors.
enum class Result { kOk, kMissing, kRefused, kFailed, kCrashed, kWrong, kUntried };

// Plain data, which crosses from one process to another.
struct Verdict {
    Result result = Result::kOk;
    int status = 0;
    double error = NAN;
    double seconds = NAN;
};

// Checks the results of one launch, and times `loops` more. Explains a failure on standard error.
Verdict try_call(Probe& probe, aclrtStream stream, int loops);

}  // namespace o2c
