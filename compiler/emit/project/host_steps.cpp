#include "host_steps.h"

#include <algorithm>
#include <cmath>

namespace o2c::host {
namespace {

template <class Element>
Ints read_as(Host& host, const View& view) {
    const std::vector<Element> elements = host.download<Element>(view);
    return Ints(elements.begin(), elements.end());
}

template <class Element>
void write_as(Host& host, const View& view, const Ints& numbers) {
    host.upload(view, std::vector<Element>(numbers.begin(), numbers.end()));
}

void set_all(const Sizes& variables, const Ints& numbers) {
    for (size_t i = 0; i < variables.size(); ++i) variables[i].set(numbers.at(i));
}

struct Box {
    Box(const float* numbers, bool centred) {
        for (int axis = 0; axis < 2; ++axis) {
            const float first = numbers[axis], second = numbers[2 + axis];
            if (centred) {  // a centre and a length
                low[axis] = first - second / 2;
                high[axis] = first + second / 2;
                area *= second;
            } else {  // two opposite corners
                low[axis] = std::min(first, second);
                high[axis] = std::max(first, second);
                area *= high[axis] - low[axis];
            }
        }
    }

    bool overlaps(const Box& other, float threshold) const {
        float shared = 1;
        for (int axis = 0; axis < 2; ++axis) {
            shared *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0f);
        }
        return shared > 0 && shared / (area + other.area - shared) > threshold;
    }

    float low[2], high[2], area = 1;
};

}  // namespace

void Read(Host& host, const Sizes& variables, const View& self) {
    switch (self.buffer.type.acl) {
        case ACL_BOOL:
            return set_all(variables, read_as<uint8_t>(host, self));
        case ACL_INT32:
            return set_all(variables, read_as<int32_t>(host, self));
        default:
            return set_all(variables, read_as<int64_t>(host, self));
    }
}

void Set(Host&, const Sizes& variables, const Sizes& values) { set_all(variables, o2c::values(values)); }

void Write(Host& host, const Sizes& values, aclDataType dtype, const View& out) {
    const Ints numbers = o2c::values(values);
    switch (dtype) {
        case ACL_BOOL:
            return write_as<uint8_t>(host, out, numbers);
        case ACL_INT32:
            return write_as<int32_t>(host, out, numbers);
        default:
            return write_as<int64_t>(host, out, numbers);
    }
}

void Require(Host&, Size condition, std::string message, Size value) {
    if (condition.value() > 0) return;
    if (const size_t place = message.find("{}"); place != std::string::npos) {
        message.replace(place, 2, std::to_string(value.value()));
    }
    throw Failure(-1, message);
}

void NonMaxSuppression(Host& host, const View& boxes, const View& scores, const View& iou_threshold,
                       const std::optional<View>& score_threshold, Size most_per_class, bool centred, const View& out) {
    const Ints shape = values(scores.shape);
    const int64_t images = shape[0], classes = shape[1], count = shape[2], most = most_per_class.value();
    if (values(boxes.shape) != Ints{images, count, 4}) throw Failure(-1, "its boxes and scores do not fit together");
    const Floats numbers = host.download<float>(boxes), all_scores = host.download<float>(scores);
    const float most_iou = host.download<float>(iou_threshold).at(0);
    const float least_score = score_threshold ? host.download<float>(*score_threshold).at(0) : 0;
    const auto is_candidate = [&](float score) { return score_threshold ? score > least_score : !std::isnan(score); };
    Ints rows;
    for (int64_t group = 0; group < images * classes; ++group) {
        const int64_t image = group / classes, class_index = group % classes;
        const float* score = all_scores.data() + group * count;
        Ints order;
        for (int64_t i = 0; i < count; ++i) {
            if (is_candidate(score[i])) order.push_back(i);
        }
        std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return score[a] > score[b]; });
        std::vector<Box> kept;
        for (const int64_t i : order) {
            if (static_cast<int64_t>(kept.size()) >= most) break;
            const Box box(numbers.data() + (image * count + i) * 4, centred);
            const auto suppresses = [&](const Box& better) { return box.overlaps(better, most_iou); };
            if (std::any_of(kept.begin(), kept.end(), suppresses)) continue;
            kept.push_back(box);
            rows.insert(rows.end(), {image, class_index, i});
        }
    }
    out.shape[0].set(static_cast<int64_t>(rows.size() / 3));
    host.upload(out, rows);
}

}  // namespace o2c::host
