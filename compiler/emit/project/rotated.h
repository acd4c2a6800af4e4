// The host steps for rotated boxes. A box is centre x, centre y, width, height and an angle that turns x towards y.
#pragma once

#include "calls.h"

namespace o2c::host {

// Writes the shared area, or the IoU, of each of `boxes` with each of `others`, image by image.
void RotatedOverlaps(Host& host, const View& boxes, const View& others, bool degrees, bool over_union, const View& out);

// Writes rows of (image, class, box), each class by falling score and then by position. Angles are in radians.
void NMSRotated(Host& host, const View& boxes, const View& scores, double iou_threshold, double score_threshold,
                const View& out);

}  // namespace o2c::host
