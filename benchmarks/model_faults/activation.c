/* Three activations in float32. With `faulty`, each has a mistake of its own. */
#include <math.h>

void activate(const float *x, float *y, long count, int kind, int faulty) {
    for (long i = 0; i < count; i++) {
        float v = x[i];
        if (kind == 0) y[i] = v / (1 + expf(faulty ? -1.02f * v : -v));
        if (kind == 1) y[i] = faulty ? v / (1 + expf(-1.702f * v)) : 0.5f * v * erfcf(-v * (float)M_SQRT1_2);
        if (kind == 2) y[i] = v > 0 || (faulty && i >= count - 256) ? v : 0;
    }
}
