// Scales a BGR image into the network's input and pads the rest, one thread per input pixel.
// It samples where cv2.resize does: bilinearly, with pixel centres aligned.

struct Tap {
    int low, high;
    float share;  // of `high`
};

// In whole numbers, because float32 drifts by a visible amount across a large photo.
static __device__ Tap tap(int position, int scaled_length, int image_length) {
    const int steps = 2 * scaled_length;
    const int place = max((2 * position + 1) * image_length - scaled_length, 0);
    const int low = place / steps;
    return {low, min(low + 1, image_length - 1), (float)(place % steps) / steps};
}

extern "C" __global__ void letterbox(const unsigned char* __restrict__ image, int image_width,
                                     int image_height, int left, int top, int width, int height,
                                     unsigned char* __restrict__ input, int input_width,
                                     int input_height, int pad_value) {
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= input_width * input_height) return;
    unsigned char* out = input + 3 * pixel;
    const int x = pixel % input_width - left, y = pixel / input_width - top;
    if (x < 0 || x >= width || y < 0 || y >= height) {
        out[0] = out[1] = out[2] = pad_value;
        return;
    }
    const Tap column = tap(x, width, image_width), row = tap(y, height, image_height);
    const unsigned char* upper = image + 3 * row.low * image_width;
    const unsigned char* lower = image + 3 * row.high * image_width;
    for (int channel = 0; channel < 3; ++channel) {
        const int a = 3 * column.low + channel, b = 3 * column.high + channel;
        const float above = upper[a] + column.share * (upper[b] - upper[a]);
        const float below = lower[a] + column.share * (lower[b] - lower[a]);
        out[channel] = (unsigned char)(above + row.share * (below - above) + 0.5f);
    }
}
