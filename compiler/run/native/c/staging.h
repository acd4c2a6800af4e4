/* Copies the input that a box of window positions reads into scratch memory: padded, as float32, and split by
   stride so that each tap is a plain offset. See Axis. */

/* One task of a Window. */
typedef struct {
    int64_t image; /* counts groups too */
    int64_t group;
    int64_t first[3], count[3];
    int64_t first_filter, end_filter;
    int64_t row, slice; /* strides of the staged box */
} Box;

static Box find_box(const Window* job, int64_t index) {
    Box box;
    const int64_t blocks = divide_up(job->filters, job->block);
    const int64_t part = index % job->filter_parts;
    box.first_filter = blocks * part / job->filter_parts * job->block;
    box.end_filter = MIN(blocks * (part + 1) / job->filter_parts * job->block, job->filters);
    box.group = index / job->filter_parts % job->groups;
    index /= job->filter_parts * job->groups;
    for (int a = 2; a >= 0; --a) {
        const Axis* axis = &job->axes[a];
        const int64_t boxes = divide_up(axis->positions, axis->box);
        box.first[a] = index % boxes * axis->box;
        box.count[a] = MIN(axis->box, axis->positions - box.first[a]);
        index /= boxes;
    }
    box.image = index * job->groups + box.group;
    box.row = job->axes[2].box + job->axes[2].reach;
    box.slice = (job->axes[1].box + job->axes[1].reach) * box.row;
    return box;
}

/* Copies every `step`th float. */
INLINE void pick(float* to, const float* from, int64_t count, int64_t step) {
    if (step == 1) {
        for (int64_t i = 0; i < count; i += LANES) store(to + i, load(from + i));
    } else if (step == 2) {
        for (int64_t i = 0; i < count; i += LANES) store(to + i, every_second(from + 2 * i));
    } else if (step == 4) {
        for (int64_t i = 0; i < count; i += LANES) {
            store(to + i, SHUFFLE(every_second(from + 4 * i), every_second(from + 4 * i + 2 * LANES), EVEN));
        }
    } else {
        for (int64_t i = 0; i < count; ++i) to[i] = from[i * step];
    }
}

/* Picks from `from` and from `from + 1` at once, which share their loads. The second run goes `apart` further. */
INLINE void pick_two(float* to, int64_t apart, const float* from, int64_t count, const int64_t step) {
    for (int64_t i = 0; i < count; i += LANES, from += step * LANES) {
        Floats a = load(from), b = load(from + LANES);
        if (step == 4) { /* pairs of floats move as one */
            a = SHUFFLE(a, b, EVEN_PAIR);
            b = SHUFFLE(load(from + 2 * LANES), load(from + 3 * LANES), EVEN_PAIR);
        }
        store(to + apart + i, SHUFFLE(a, b, ODD));
        store_up_to(to + i, SHUFFLE(a, b, EVEN), count - i); /* or it might run over the start of the second */
    }
}

/* Splits the staged rows of one slice by their column starts. */
INLINE void pick_columns(const Window* job, const Box* box, const float* from, int64_t span, float* to,
                         const int64_t step) {
    const Axis* columns = &job->axes[2];
    const int64_t height = job->axes[1].box + job->axes[1].reach, count = box->row, apart = box->slice;
    for (int64_t j = 0; j < columns->start_count; ++j, to += apart) {
        const float* const row = from + columns->starts[j] - columns->starts[0];
        const int has_neighbour = j + 1 < columns->start_count && columns->starts[j + 1] == columns->starts[j] + 1;
        if (!has_neighbour || (step != 2 && step != 4)) {
            for (int64_t h = 0; h < height; ++h) pick(to + h * count, row + h * span, count, step);
            continue;
        }
        for (int64_t h = 0; h < height; ++h) pick_two(to + h * count, apart, row + h * span, count, step);
        ++j;
        to += apart;
    }
}

/* Stages the padded rows of one slice, `span` apart. A negative `plane` is all padding. Everything is written in
 * ascending order, so a vector may run over. */
INLINE void stage_typed_rows(const Window* job, const Box* box, int64_t plane, int64_t start, float* to, int64_t span,
                             const int64_t type) {
    const Axis* rows = &job->axes[1];
    const Axis* columns = &job->axes[2];
    const float padding = job->method == MAXIMUM ? -INFINITY : 0;
    const int64_t left = box->first[2] * columns->step + columns->starts[0];
    const int64_t from = MAX(left, 0);
    const int64_t count = MIN(left + span, columns->input_length) - from;
    const int64_t next_channel = job->axes[0].input_length * rows->input_length * columns->input_length;
    const int64_t height = rows->input_length, step = rows->step, pitch = columns->input_length;
    const int64_t plane_start = plane * height * pitch + from, last_vector = job->x_size - whole_vectors(count);
    const int64_t end = (box->first[1] + rows->box + rows->reach) * step + start;
    const int looks_ahead = job->channels > 1;
    const char* const x = address(&job->x, 0);
    for (int64_t row = box->first[1] * step + start; row < end; row += step, to += span) {
        if (plane < 0 || row < 0 || row >= height || count <= 0) {
            fill(to, span, padding);
            continue;
        }
        const int64_t index = plane_start + row * pitch;
        const char* const source = x + index * width(type);
        fill(to, from - left, padding);
        if (index > last_vector) {
            read_row(to + from - left, &job->x, index, count);
        } else { /* what it reads beyond the row is overwritten */
            for (int64_t i = 0; i < count; i += LANES) {
                if (looks_ahead) __builtin_prefetch(source + (2 * next_channel + i) * width(type));
                store(to + from - left + i, read_vector(source + i * width(type), type));
            }
        }
        fill(to + from - left + count, span - (from - left) - count, padding);
    }
}

static void stage_rows(const Window* job, const Box* box, int64_t plane, int64_t start, float* to, int64_t span) {
    if (job->x.type == FLOAT32) return stage_typed_rows(job, box, plane, start, to, span, FLOAT32);
    if (job->x.type == FLOAT16) return stage_typed_rows(job, box, plane, start, to, span, FLOAT16);
    stage_typed_rows(job, box, plane, start, to, span, BFLOAT16);
}

/* Stages one channel, as [slice start][row start][slice][column start][row][column]. `spare` holds one slice's rows. */
static void stage_channel(const Window* job, const Box* box, int64_t channel, float* to, float* spare) {
    const Axis* slices = &job->axes[0];
    const Axis* rows = &job->axes[1];
    const Axis* columns = &job->axes[2];
    const int64_t spread = columns->starts[columns->start_count - 1] - columns->starts[0];
    const int64_t span = (box->row - 1) * columns->step + spread + 1;
    const int needs_no_picking = columns->step == 1 && columns->start_count == 1;
    float* const begin = to;
    for (int64_t i = 0; i < slices->start_count * rows->start_count; ++i) {
        for (int64_t d = 0; d < slices->box + slices->reach; ++d) {
            const int64_t slice = (box->first[0] + d) * slices->step + slices->starts[i / rows->start_count];
            const int inside = slice >= 0 && slice < slices->input_length;
            const int64_t plane = inside ? (box->image * job->channels + channel) * slices->input_length + slice : -1;
            stage_rows(job, box, plane, rows->starts[i % rows->start_count], needs_no_picking ? to : spare, span);
            if (needs_no_picking) {
                to += box->slice;
                continue;
            }
            if (columns->step == 2) {
                pick_columns(job, box, spare, span, to, 2);
            } else if (columns->step == 4) {
                pick_columns(job, box, spare, span, to, 4);
            } else {
                pick_columns(job, box, spare, span, to, columns->step);
            }
            to += columns->start_count * box->slice;
        }
    }
    round_row(begin, to - begin, job->operand_rounding);
}
