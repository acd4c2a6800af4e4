#include "rotated.h"

#include <algorithm>
#include <cmath>

namespace o2c::host {
namespace {

constexpr double kDegree = 3.14159265358979323846 / 180;
constexpr double kNoise = 1e-12;  // of a box's area: what rounding can leave of an empty intersection
constexpr double kAlong[] = {1, -1, -1, 1}, kAcross[] = {1, 1, -1, -1};  // the corners, in order

struct RotatedBox {
    double area() const { return width * height; }
    double diagonal() const { return std::sqrt(width * width + height * height); }

    double x, y, width, height, angle;
};

std::vector<RotatedBox> download_boxes(Host& host, const View& view, double angle_unit) {
    const Floats numbers = host.download<float>(view);
    std::vector<RotatedBox> boxes;
    for (size_t i = 0; i + 5 <= numbers.size(); i += 5) {
        boxes.push_back({numbers[i], numbers[i + 1], numbers[i + 2], numbers[i + 3], numbers[i + 4] * angle_unit});
    }
    return boxes;
}

// Returns the mean of x clamped to +-limit, as x goes from low to high.
double mean_clamped(double low, double high, double limit) {
    const double first = std::clamp(low, -limit, limit), last = std::clamp(high, -limit, limit);
    if (first == last) return first;
    const double beyond = std::max(high - std::max(low, limit), 0.0) - std::max(std::min(high, -limit) - low, 0.0);
    return ((last - first) * (last + first) / 2 + limit * beyond) / (high - low);
}

// Clamps the outline of `one` into `other`, seen upright, and integrates x dy along it. Unlike a search for the
// crossings, this has no special case where edges are parallel or corners touch.
double shared_area(const RotatedBox& one, const RotatedBox& other) {
    const double dx = one.x - other.x, dy = one.y - other.y, reach = (one.diagonal() + other.diagonal()) / 2;
    if (!(dx * dx + dy * dy < reach * reach && one.area() > 0 && other.area() > 0)) return 0;

    const double cos = std::cos(other.angle), sin = std::sin(other.angle);
    const double turn_cos = std::cos(one.angle - other.angle), turn_sin = std::sin(one.angle - other.angle);
    double x[4], y[4];
    for (int i = 0; i < 4; ++i) {
        const double along = kAlong[i] * one.width / 2, across = kAcross[i] * one.height / 2;
        x[i] = (dx * cos + dy * sin) + (along * turn_cos - across * turn_sin);
        y[i] = (dy * cos - dx * sin) + (along * turn_sin + across * turn_cos);
    }

    const double half_width = std::abs(other.width) / 2, half_height = std::abs(other.height) / 2;
    double shared = 0;
    for (int i = 0; i < 4; ++i) {
        const int next = (i + 1) % 4;
        const double start = std::clamp(y[i], -half_height, half_height);
        const double end = std::clamp(y[next], -half_height, half_height);
        if (start == end) continue;
        const auto x_at = [&](double at) { return x[i] + (x[next] - x[i]) * ((at - y[i]) / (y[next] - y[i])); };
        const double from = x_at(start), to = x_at(end);
        shared += (end - start) * mean_clamped(std::min(from, to), std::max(from, to), half_width);
    }
    if (shared > kNoise * other.area()) return std::min({shared, one.area(), other.area()});
    return 0;
}

float overlap(const RotatedBox& one, const RotatedBox& other, bool over_union) {
    const double shared = shared_area(one, other);
    if (over_union && shared > 0) return static_cast<float>(shared / (one.area() + other.area() - shared));
    return static_cast<float>(shared);
}

}  // namespace

void RotatedOverlaps(Host& host, const View& boxes, const View& others, bool degrees, bool over_union,
                     const View& out) {
    const Ints shape = values(out.shape);
    const int64_t images = shape[0], rows = shape[1], columns = shape[2];
    if (values(boxes.shape) != Ints{images, rows, 5} || values(others.shape) != Ints{images, columns, 5})
        throw Failure(-1, "its two batches of boxes do not fit together");
    const double unit = degrees ? kDegree : 1;
    const auto first = download_boxes(host, boxes, unit), second = download_boxes(host, others, unit);
    Floats table;
    table.reserve(static_cast<size_t>(out.elements()));
    for (int64_t row = 0; row < images * rows; ++row) {
        const int64_t image = row / rows;
        for (int64_t column = 0; column < columns; ++column) {
            table.push_back(overlap(first[row], second[image * columns + column], over_union));
        }
    }
    host.upload(out, table);
}

void NMSRotated(Host& host, const View& boxes, const View& scores, double iou_threshold, double score_threshold,
                const View& out) {
    const Ints shape = values(scores.shape);
    const int64_t images = shape[0], classes = shape[1], count = shape[2];
    if (values(boxes.shape) != Ints{images, count, 5}) throw Failure(-1, "its boxes and scores do not fit together");
    const auto all_boxes = download_boxes(host, boxes, 1);
    const Floats all_scores = host.download<float>(scores);
    Ints rows;
    for (int64_t group = 0; group < images * classes; ++group) {
        const int64_t image = group / classes, class_index = group % classes;
        const RotatedBox* box = all_boxes.data() + image * count;
        const float* score = all_scores.data() + group * count;
        Ints order, kept;
        for (int64_t i = 0; i < count; ++i) {
            if (score[i] > score_threshold) order.push_back(i);
        }
        std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return score[a] > score[b]; });
        for (const int64_t i : order) {
            const auto spares = [&](int64_t better) { return overlap(box[better], box[i], true) <= iou_threshold; };
            if (!std::all_of(kept.begin(), kept.end(), spares)) continue;
            kept.push_back(i);
            rows.insert(rows.end(), {image, class_index, i});
        }
    }
    out.shape[0].set(static_cast<int64_t>(rows.size() / 3));
    host.upload(out, rows);
}

}  // namespace o2c::host
