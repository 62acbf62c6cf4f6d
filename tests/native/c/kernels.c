/* As a library, plain C kernels. As a program, `add N [FAULT]` on the files of an Ascend C sample. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void add(const float *a, const float *b, float *out, int64_t n) {
    for (int64_t i = 0; i < n; i++) out[i] = a[i] + b[i];
}

void add_without_tail(const float *a, const float *b, float *out, int64_t n) { add(a, b, out, n / 8 * 8); }
void add_and_overrun(const float *a, const float *b, float *out, int64_t n) { add(a, b, out, n), out[n] = 0; }
void crash(float *out) { raise(SIGSEGV); }

void scale(float *x, int32_t n, float by, void *stream) {
    for (int32_t i = 0; i < n; i++) x[i] *= stream ? 0 : by;
}

/* Gives back its arguments as numbers. */
void echo(double *out, int64_t whole, double wide, int8_t tiny, float single, uint16_t half, uint64_t large, int64_t flag,
          const char *text, const int64_t *wholes, const double *wides, const int32_t *words, float **tensors, void *none) {
    double all[] = {whole, wide, tiny, single, half, large, flag, atoi(text), wholes[1], wides[1], words[1], tensors[1][0], !none};
    memcpy(out, all, sizeof all);
}

static float *load(const char *path, int64_t n) {
    float *values = calloc(n + 1, sizeof(float));
    FILE *file = fopen(path, "rb");
    if (!file || fread(values, sizeof(float), n, file) != (size_t)n) fprintf(stderr, "cannot read %s\n", path), exit(2);
    return values;
}

int main(int count, char **arguments) {
#define HAS(fault) (count > 2 && !strcmp(arguments[2], fault))
    int64_t n = atoll(arguments[1]);
    float *out = calloc(n + 1, sizeof(float));
    (HAS("tail") ? add_without_tail : add)(load("input/x.bin", n), load("input/y.bin", n), out, n);
    FILE *file = fopen(HAS("elsewhere") ? "output/other.bin" : "output/z.bin", "wb");
    fwrite(out, sizeof(float), n - HAS("short") + HAS("long"), file), fclose(file);
    if (HAS("crash")) raise(SIGSEGV);
    if (HAS("exit")) return puts("aclrtMalloc failed"), 3;
    while (HAS("hang")) puts("waiting for the card"), fflush(stdout), pause();
    return 0;
}
