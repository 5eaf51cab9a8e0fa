// Raw rows to final boxes in three steps. head.py describes the rows; decode.py is the CPU twin.
// The compiler is given MAX_BOXES, the number of candidates that enter NMS.

struct Box {
    float x0, y0, x1, y1, score, label;
};

static __device__ float sigmoid(float logit) { return 1.0f / (1.0f + expf(-fmaxf(logit, -80.0f))); }

static __device__ int best_class(const float* logits, int classes) {
    int best = 0;
    for (int c = 1; c < classes; ++c)
        if (logits[c] > logits[best]) best = c;
    return best;
}

// Step 1, one thread per row. `keys` has room for every row, so none is lost to a race. A key
// orders by score and then by row, which makes the rest independent of the order of arrival.
extern "C" __global__ void find_candidates(const float* __restrict__ raw, int rows, int fields,
                                           int classes, int anchored, int objectness_only,
                                           float confidence, unsigned long long* keys, int* count) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    const float* values = raw + (long long)row * fields;
    float score = 1.0f;
    if (anchored) {
        score = sigmoid(values[4]);
        if (score < confidence || values[4] != values[4]) return;
    }
    if (!objectness_only) {
        const float* logits = values + fields - classes;
        const float logit = logits[best_class(logits, classes)];
        score *= sigmoid(logit);
        if (score < confidence || logit != logit) return;
    }
    keys[atomicAdd(count, 1)] = (unsigned long long)__float_as_uint(score) << 32 | ~(unsigned)row;
}

static __device__ float side_distance(const float* logits, int bins) {
    if (bins == 1) return logits[0];
    const float highest = logits[best_class(logits, bins)];
    float total = 0.0f, weighted = 0.0f;
    for (int bin = 0; bin < bins; ++bin) {
        const float odds = expf(logits[bin] - highest);
        total += odds;
        weighted += odds * bin;
    }
    return weighted / total;
}

// Step 2, one thread per candidate. Its rank is the number of better keys; only the best decode.
extern "C" __global__ void rank_and_decode(const float* __restrict__ raw,
                                           const float* __restrict__ priors, int fields,
                                           int classes, int anchored, int bins,
                                           const unsigned long long* __restrict__ keys,
                                           const int* __restrict__ count, Box* ranked) {
    const int candidate = blockIdx.x * blockDim.x + threadIdx.x, candidates = *count;
    if (candidate >= candidates) return;
    const unsigned long long key = keys[candidate];
    int rank = 0;
    for (int other = 0; other < candidates && rank < MAX_BOXES; ++other) rank += keys[other] > key;
    if (rank >= MAX_BOXES) return;

    const unsigned row = ~(unsigned)key;
    const float* values = raw + (long long)row * fields;
    const float* prior = priors + 5 * row;
    float low[2], high[2];
    for (int axis = 0; axis < 2; ++axis) {
        if (anchored) {
            const float centre = prior[axis] + (2.0f * sigmoid(values[axis]) - 1.0f) * prior[2];
            const float root = 2.0f * sigmoid(values[2 + axis]);
            const float half = root * root * prior[3 + axis] / 2.0f;
            low[axis] = centre - half;
            high[axis] = centre + half;
        } else {
            low[axis] = prior[axis] - side_distance(values + axis * bins, bins) * prior[2];
            high[axis] = prior[axis] + side_distance(values + (axis + 2) * bins, bins) * prior[2];
        }
    }
    const float label = best_class(values + fields - classes, classes);
    ranked[rank] = {low[0], low[1], high[0], high[1], __uint_as_float(key >> 32), label};
}

static __device__ bool has_area(const Box& box) {
    const float width = box.x1 - box.x0, height = box.y1 - box.y0;
    return width > 0.0f && height > 0.0f && width + height < 3e38f;
}

static __device__ bool overlaps(const Box& a, const Box& b, float iou) {
    const float width = fminf(a.x1, b.x1) - fmaxf(a.x0, b.x0);
    const float height = fminf(a.y1, b.y1) - fmaxf(a.y0, b.y0);
    if (a.label != b.label || width <= 0.0f || height <= 0.0f) return false;
    const float both = width * height;
    return both > iou * ((a.x1 - a.x0) * (a.y1 - a.y0) + (b.x1 - b.x0) * (b.y1 - b.y0) - both);
}

// Step 3, one block. All threads walk the ranking together, and share out the comparisons with
// each box that is kept. A negative score ends the list in `kept`, which holds max_boxes + 1.
extern "C" __global__ void suppress(const Box* __restrict__ ranked, const int* __restrict__ count,
                                    float iou, int max_boxes, Box* kept) {
    __shared__ bool dropped[MAX_BOXES];
    const int candidates = min(*count, MAX_BOXES);
    for (int i = threadIdx.x; i < candidates; i += blockDim.x) dropped[i] = !has_area(ranked[i]);
    __syncthreads();
    int total = 0;
    for (int i = 0; i < candidates && total < max_boxes; ++i) {
        if (dropped[i]) continue;
        const Box box = ranked[i];
        if (threadIdx.x == 0) kept[total] = box;
        ++total;
        for (int j = i + 1 + threadIdx.x; j < candidates; j += blockDim.x)
            if (!dropped[j] && overlaps(box, ranked[j], iou)) dropped[j] = true;
        __syncthreads();
    }
    if (threadIdx.x == 0) kept[total].score = -1.0f;
}
