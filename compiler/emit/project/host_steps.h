// The steps that the host takes between calls.
#pragma once

#include <optional>

#include "calls.h"

namespace o2c::host {

void Read(Host& host, const Sizes& variables, const View& self);
void Set(Host& host, const Sizes& variables, const Sizes& values);
void Write(Host& host, const Sizes& values, aclDataType dtype, const View& out);
void Require(Host& host, Size condition, std::string message, Size value);

// If and While skip to their End unless the condition is positive; the End of a While goes back to it.
inline void If(Host& host, Size condition) { host.skips_block = condition.value() <= 0; }
inline void While(Host& host, Size condition) { host.skips_block = condition.value() <= 0; }
inline void End(Host&) {}

// ONNX's NonMaxSuppression in float32. Writes rows of (image, class, box), each class by falling score and then by
// position.
void NonMaxSuppression(Host& host, const View& boxes, const View& scores, const View& iou_threshold,
                       const std::optional<View>& score_threshold, Size most_per_class, bool centred, const View& out);

}  // namespace o2c::host
