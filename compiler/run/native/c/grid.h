/* Bilinear sampling at the points of a grid. */

/* The two samples on either side of a point along one axis. */
typedef struct {
    int32_t first;
    float weights[2];
} Neighbours;

INLINE Neighbours neighbours_of(float point, int64_t length, int64_t aligns_corners) {
    /* Volatile, so that the product is rounded by itself and the point falls where it does in NumPy. */
    const volatile float scaled = aligns_corners ? (point + 1) / 2 * (float)(length - 1) : (point + 1) * (float)length;
    const float position = aligns_corners ? scaled : (scaled - 1) / 2;
    const float whole = floorf(position), fraction = position - whole;
    const int is_near = whole >= -1 && whole < (float)length; /* which NaN is not */
    return (Neighbours){is_near ? (int32_t)whole : -2, {1 - fraction, fraction}};
}

/* The four pixels around a point. One that lies outside the plane has the place of a zero behind it. */
typedef struct {
    int32_t places[4];
    float weights[4];
} Corners;

static Corners corners_of(const Grid* job, const float* point) {
    const Neighbours rows = neighbours_of(point[1], job->height, job->aligns_corners);
    const Neighbours columns = neighbours_of(point[0], job->width, job->aligns_corners);
    Corners corners;
    for (int k = 0; k < 4; ++k) {
        const int64_t row = rows.first + k / 2, column = columns.first + k % 2;
        const int is_inside = row >= 0 && row < job->height && column >= 0 && column < job->width;
        corners.places[k] = (int32_t)(is_inside ? row * job->width + column : job->height * job->width);
        corners.weights[k] = rows.weights[k / 2] * columns.weights[k % 2];
    }
    return corners;
}

static void grid_task(void* untyped, int64_t index, float* scratch) {
    const Grid* job = untyped;
    const int64_t parts = divide_up(job->points, job->part), size = job->height * job->width;
    const int64_t image = index / parts, first = index % parts * job->part, count = MIN(job->part, job->points - first);
    Corners* const corners = (Corners*)scratch;
    float* const row = (float*)(corners + job->part);
    float* const plane = row + 2 * job->part + LANES;
    read_row(row, &job->grid, 2 * (image * job->points + first), 2 * count);
    for (int64_t i = 0; i < count; ++i) corners[i] = corners_of(job, row + 2 * i);
    for (int64_t channel = image * job->channels; channel < (image + 1) * job->channels; ++channel) {
        read_row(plane, &job->x, channel * size, size);
        plane[size] = 0;
        for (int64_t i = 0; i < count; ++i) {
            float sum = 0;
            UNROLLED for (int k = 0; k < 4; ++k) sum += plane[corners[i].places[k]] * corners[i].weights[k];
            row[i] = sum;
        }
        emit_row(&job->y, channel * job->points + first, row, count, &job->epilogue);
    }
}
