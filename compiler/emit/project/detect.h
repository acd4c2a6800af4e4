// How a detector lays out its boxes. detector.cpp fills this in for the model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace example {

// A column of an output that has a row for each anchor, query or detection.
struct Column {
    size_t output;
    int64_t index;
    bool is_transposed;  // whether the rows run along the last axis
};

struct Box {
    double x1, y1, x2, y2;
};

enum class BoxForm { kCorners, kCentreAndSize, kYoloxGrid };
enum class Activation { kNone, kSigmoid, kSoftmax };

struct Layout {
    int width = 0, height = 0;  // of the model's input
    Box picture{};              // the part of the frame that the model sees
    size_t row_axis = 0;        // of the output that has the boxes
    Column box{};               // the first of four
    BoxForm box_form = BoxForm::kCorners;
    std::vector<int> strides;  // of YOLOX's grids
    Column score{};            // the first of `classes`
    int64_t classes = 1;
    Activation activation = Activation::kNone;
    std::optional<int64_t> background;  // the class that stands for no object, and has no label
    std::optional<Column> objectness;
    std::optional<Column> label;  // if a row has one score, and names its class
    std::optional<size_t> count;  // the output that says how many rows are no padding
    bool needs_nms = true;
    std::vector<const char*> names;
};

Layout detector_layout();

}  // namespace example
