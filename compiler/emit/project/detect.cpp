// An example to start an application from: it runs the detector on one frame, and prints its boxes.
#include <algorithm>
#include <cstdlib>
#include <memory>

#include "detect.h"
#include "elements.h"
#include "files.h"
#include "model.h"

namespace example {
namespace {

const char* const kUsage = R"(usage: detect WEIGHTS FRAME [CONFIDENCE [IOU]]
FRAME is a raw or .npy file with the model's input. CONFIDENCE is 0.25 by default, and IOU, for NMS, is 0.45.
Prints a line for each box: its class, its score, and x1, y1, x2 and y2 in the frame, with tabs between them.
)";
constexpr size_t kMostBoxes = 300;

struct Detection {
    Box box;
    double score;
    int64_t label;
};

struct Output {
    o2c::Bytes data;
    const char* descr;
    std::vector<int64_t> shape;
    int64_t elements = 1;
};

void require(int status) {
    if (status != 0) throw std::runtime_error(o2c_last_error());
}

std::vector<Output> run(O2cModel* model, const o2c::Bytes& frame) {
    std::vector<Output> outputs;
    std::vector<void*> addresses;
    for (size_t i = 0; i < o2c_output_count(); ++i) {
        const O2cTensor& tensor = *o2c_output(0, i);
        outputs.push_back({o2c::Bytes(tensor.bytes), tensor.descr, std::vector<int64_t>(tensor.rank)});
    }
    for (Output& output : outputs) addresses.push_back(output.data.data());
    const void* inputs[] = {frame.data()};
    require(o2c_run(model, 0, inputs, addresses.data()));
    for (size_t i = 0; i < outputs.size(); ++i) {
        require(o2c_output_shape(model, i, outputs[i].shape.data()));
        for (int64_t length : outputs[i].shape) outputs[i].elements *= length;
    }
    return outputs;
}

// Reads the outputs as rows of a box, a score and a class.
class Decoder {
public:
    Decoder(const Layout& layout, const std::vector<Output>& outputs)
        : layout_(layout), outputs_(outputs), rows_(outputs[layout.box.output].shape[layout.row_axis]) {}

    // Returns the rows whose score is over `confidence`, best first, in the pixels of the model's input.
    std::vector<Detection> candidates(double confidence) const {
        std::vector<Detection> found;
        double reach = 0;
        for (int64_t row = 0, end = used_rows(); row < end; ++row) {
            const Detection detection = best_class(row);
            const Box& box = detection.box;
            reach = std::max({reach, std::abs(box.x1), std::abs(box.y1), std::abs(box.x2), std::abs(box.y2)});
            if (detection.score > confidence) found.push_back(detection);
        }
        if (reach <= 2) {  // the coordinates are shares of the input
            for (auto& [box, score, label] : found) {
                box = {box.x1 * layout_.width, box.y1 * layout_.height, box.x2 * layout_.width,
                       box.y2 * layout_.height};
            }
        }
        std::stable_sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.score > b.score; });
        return found;
    }

private:
    double at(const Column& first, int64_t row, int64_t further = 0) const {
        const Output& output = outputs_[first.output];
        const int64_t column = first.index + further;
        const int64_t index = first.is_transposed ? column * rows_ + row : row * (output.elements / rows_) + column;
        return o2c::element_at(output.data.data(), output.descr, index);
    }

    int64_t used_rows() const {
        if (!layout_.count) return rows_;
        const Output& count = outputs_[*layout_.count];
        return std::min(rows_, static_cast<int64_t>(o2c::element_at(count.data.data(), count.descr, 0)));
    }

    Detection best_class(int64_t row) const {
        double best = -INFINITY;
        int64_t label = 0;
        for (int64_t column = 0; column < layout_.classes; ++column) {
            const double score = at(layout_.score, row, column);
            if (column == layout_.background || !(score > best)) continue;
            best = score;
            label = layout_.background && column > *layout_.background ? column - 1 : column;
        }
        if (layout_.label) label = static_cast<int64_t>(at(*layout_.label, row));
        const double objectness = layout_.objectness ? at(*layout_.objectness, row) : 1;
        return {box(row), objectness * probability(row, best), label};
    }

    double probability(int64_t row, double score) const {
        if (layout_.activation == Activation::kNone) return score;
        if (layout_.activation == Activation::kSigmoid) return 1 / (1 + std::exp(-score));
        double sum = 0;
        for (int64_t column = 0; column < layout_.classes; ++column)
            sum += std::exp(at(layout_.score, row, column) - score);
        return 1 / sum;
    }

    Box box(int64_t row) const {
        const double a = at(layout_.box, row), b = at(layout_.box, row, 1);
        const double c = at(layout_.box, row, 2), d = at(layout_.box, row, 3);
        if (layout_.box_form == BoxForm::kCorners) return {a, b, c, d};
        if (layout_.box_form == BoxForm::kCentreAndSize) return around(a, b, c, d);
        int64_t cell = row;  // the rows are the cells of each grid in turn
        for (const int stride : layout_.strides) {
            const int64_t across = (layout_.width + stride - 1) / stride, down = (layout_.height + stride - 1) / stride;
            if (cell < across * down) {
                return around((a + cell % across) * stride, (b + cell / across) * stride, std::exp(c) * stride,
                              std::exp(d) * stride);
            }
            cell -= across * down;
        }
        return {};
    }

    static Box around(double x, double y, double width, double height) {
        return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
    }

    const Layout& layout_;
    const std::vector<Output>& outputs_;
    int64_t rows_;
};

double overlap(const Box& a, const Box& b) {
    const double width = std::max(std::min(a.x2, b.x2) - std::max(a.x1, b.x1), 0.0);
    const double height = std::max(std::min(a.y2, b.y2) - std::max(a.y1, b.y1), 0.0);
    const double areas = (a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1);
    return width * height / std::max(areas - width * height, 1e-12);
}

// Non-maximum suppression within each class.
std::vector<Detection> suppress(const std::vector<Detection>& best_first, double iou) {
    std::vector<Detection> kept;
    for (const Detection& next : best_first) {
        const auto beats = [&](const Detection& better) {
            return better.label == next.label && overlap(better.box, next.box) > iou;
        };
        if (std::none_of(kept.begin(), kept.end(), beats)) kept.push_back(next);
        if (kept.size() == kMostBoxes) break;
    }
    return kept;
}

// Undoes the program's resizing and padding, and cuts off what lies outside the picture.
Box in_frame(Box box, const Box& picture) {
    if (const O2cFrame* frame = o2c_frame(0, 0)) {
        box = {(box.x1 - frame->offset_x) / frame->scale_x, (box.y1 - frame->offset_y) / frame->scale_y,
               (box.x2 - frame->offset_x) / frame->scale_x, (box.y2 - frame->offset_y) / frame->scale_y};
    }
    return {std::clamp(box.x1, picture.x1, picture.x2), std::clamp(box.y1, picture.y1, picture.y2),
            std::clamp(box.x2, picture.x1, picture.x2), std::clamp(box.y2, picture.y1, picture.y2)};
}

o2c::Bytes read_frame(const std::string& path) {
    const O2cTensor& input = *o2c_input(0, 0);
    const std::string shape = o2c::shape_text(input.shape, input.rank);
    o2c::Bytes frame = o2c::read_file(path);
    const std::string header = o2c::take_npy_header(frame);
    if (frame.size() != input.bytes || !(header.empty() || o2c::npy_says(header, input.descr, shape))) {
        throw std::runtime_error(path + " does not fit the model, which takes " + input.dtype + shape + " of " +
                                 std::to_string(input.bytes) +
                                 " bytes; `onnx2cann run --save-inputs` writes such a file");
    }
    return frame;
}

double share(const char* text) {
    char* end = nullptr;
    const double number = std::strtod(text, &end);
    if (end == text || *end || !(number >= 0 && number <= 1)) {
        throw std::runtime_error(std::string(text) + " is not a number from 0 to 1");
    }
    return number;
}

void detect(const char* weights, const char* frame_file, double confidence, double iou) {
    const o2c::Bytes frame = read_frame(frame_file);
    O2cModel* created = nullptr;
    require(o2c_create(weights, 0, &created));
    const std::unique_ptr<O2cModel, int (*)(O2cModel*)> model(created, o2c_destroy);
    const Layout layout = detector_layout();

    // An application repeats from here for each frame.
    const std::vector<Output> outputs = run(model.get(), frame);
    std::vector<Detection> detections = Decoder(layout, outputs).candidates(confidence);
    if (layout.needs_nms) detections = suppress(detections, iou);
    for (const Detection& detection : detections) {
        const size_t label = static_cast<size_t>(detection.label);
        const std::string name =
            label < layout.names.size() ? layout.names[label] : "class " + std::to_string(detection.label);
        const Box box = in_frame(detection.box, layout.picture);
        std::printf("%s\t%.4f\t%.2f\t%.2f\t%.2f\t%.2f\n", name.c_str(), detection.score, box.x1, box.y1, box.x2,
                    box.y2);
    }
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
    using namespace example;
    if (argc < 3 || argc > 5) {
        std::fputs(kUsage, stderr);
        return 2;
    }
    int status = 0;
    try {
        require(o2c_init());
        detect(argv[1], argv[2], argc > 3 ? share(argv[3]) : 0.25, argc > 4 ? share(argv[4]) : 0.45);
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "error: %s\n", failure.what());
        status = 1;
    }
    o2c_finalize();
    return status;
}
