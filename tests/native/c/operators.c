/* Pretend aclnn operators with real arithmetic. With -DCUSTOM, only an Add, which takes no alpha and subtracts. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "acl.h"

#define OUTPUTS uint64_t *size, aclOpExecutor **executor
#define PLAN(...) (*executor = malloc(sizeof **executor), **executor = (aclOpExecutor){__VA_ARGS__}, 0)
#define HAS(fault) !strcmp(work->text, fault)
#define LAUNCH(Name)                                                                           \
    int aclnn##Name(void *workspace, uint64_t size, aclOpExecutor *work, void *stream) {       \
        if (HAS("launch") || !size != !workspace) return refuse(RUNTIME_FAILED, "EZ9903: no"); \
        return work->workspace = reach(workspace), enqueue(stream, work);                      \
    }

static double number(const void *data, int dtype, int64_t at) {
    union { uint32_t bits; float value; } wide;
    switch (dtype) {
        case FP32: return ((float *)data)[at];
        case FP64: return ((double *)data)[at];
        case INT32: return ((int32_t *)data)[at];
        case INT64: return ((int64_t *)data)[at];
        case BF16: return wide.bits = (uint32_t)((uint16_t *)data)[at] << 16, wide.value;
        case INT4: return ((((uint8_t *)data)[at / 2] >> at % 2 * 4 & 15) ^ 8) - 8;
        default: return ((uint8_t *)data)[at];
    }
}

static int64_t count(const aclTensor *tensor) {
    int64_t product = 1;
    for (int axis = 0; axis < tensor->rank; axis++) product *= tensor->shape[axis];
    return product;
}

static int64_t place(const aclTensor *tensor, int64_t index) {
    int64_t at = tensor->offset;
    for (int axis = tensor->rank; axis--; index /= tensor->shape[axis])
        at += index % tensor->shape[axis] * tensor->strides[axis];
    return at;
}

static double get(const aclTensor *tensor, int64_t i) { return number(reach(tensor->data), tensor->dtype, place(tensor, i)); }
static double value_of(const aclScalar *scalar) { return number(scalar->bytes, scalar->dtype, 0); }

static void put(aclTensor *tensor, int64_t index, double value) {
    void *data = reach(tensor->data);
    int64_t at = place(tensor, index);
    union { float value; uint32_t bits; } wide = {value};
    switch (tensor->dtype) {
        case FP32: ((float *)data)[at] = value; break;
        case FP64: ((double *)data)[at] = value; break;
        case INT32: ((int32_t *)data)[at] = value; break;
        case INT64: ((int64_t *)data)[at] = value; break;
        case BF16: ((uint16_t *)data)[at] = (wide.bits + 0x7fff + (wide.bits >> 16 & 1)) >> 16; break;
        default: ((uint8_t *)data)[at] = value;
    }
}

static int add(aclOpExecutor *work) {
    for (int64_t i = 0; i < count(work->out); i++)
        put(work->out, i, get(work->self, i) + work->numbers[0] * get(work->other, i));
    return 0;
}
LAUNCH(Add)

#ifdef CUSTOM
int aclnnAddGetWorkspaceSize(aclTensor *self, aclTensor *other, aclTensor *out, OUTPUTS) {
    return PLAN(add, self, other, out, .numbers = {-1});
}
#else
int aclnnAddGetWorkspaceSize(aclTensor *self, aclTensor *other, aclScalar *alpha, aclTensor *out, OUTPUTS) {
    if (!self || !other || !alpha || !out) return NULL_ARGUMENT;
    if (count(self) != count(other)) return refuse(INVALID_ARGUMENT, "EZ1001: self and other\n  cannot broadcast.");
    return PLAN(add, self, other, out, .numbers = {value_of(alpha)});
}

int aclnnInplaceAddGetWorkspaceSize(aclTensor *self, aclTensor *other, aclScalar *alpha, OUTPUTS) {
    return aclnnAddGetWorkspaceSize(self, other, alpha, self, size, executor);
}

static int reduce_sum(aclOpExecutor *work) {
    double *sums = work->workspace;
    for (int64_t i = 0; i < count(work->out); i++) sums[i] = 0;
    for (int64_t i = 0; i < count(work->self); i++) {
        int64_t rest = i, target = 0, step = 1;
        for (int axis = work->self->rank; axis--; rest /= work->self->shape[axis])
            if (!work->numbers[axis]) target += rest % work->self->shape[axis] * step, step *= work->self->shape[axis];
        sums[target] += get(work->self, i);
    }
    for (int64_t i = 0; i < count(work->out); i++) put(work->out, i, sums[i]);
    return 0;
}

int aclnnReduceSumGetWorkspaceSize(aclTensor *self, aclIntArray *dims, bool keep, int dtype, aclTensor *out, OUTPUTS) {
    if (dtype != out->dtype) return refuse(INVALID_ARGUMENT, "EZ1001: dtype differs from that of out.");
    PLAN(reduce_sum, self, .out = out);
    for (uint64_t i = 0; i < dims->size; i++) (*executor)->numbers[dims->items[i]] = 1;
    return *size = count(out) * sizeof(double), 0;
}

static int cat_or_split(aclOpExecutor *work) {
    for (int64_t item = 0, done = 0; item < work->list->size; item++)
        for (int64_t i = 0; i < count(work->list->items[item]); i++, done++)
            if (work->out) put(work->out, done, get(work->list->items[item], i));
            else put(work->list->items[item], i, get(work->self, done));
    return 0;
}

int aclnnCatGetWorkspaceSize(aclTensorList *list, aclTensor *out, OUTPUTS) { return PLAN(cat_or_split, .out = out, .list = list); }
int aclnnSplitGetWorkspaceSize(aclTensor *self, aclTensorList *list, OUTPUTS) { return PLAN(cat_or_split, self, .list = list); }

static int masked_select(aclOpExecutor *work) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count(work->self); i++)
        if (get(work->other, i)) put(work->out, kept++, get(work->self, i));
    return work->out->shape[0] = kept, 0;
}

int aclnnMaskedSelectGetWorkspaceSize(aclTensor *self, aclTensor *mask, aclTensor *out, OUTPUTS) {
    return PLAN(masked_select, self, mask, out);
}

static int recite(aclOpExecutor *work) {
    for (int64_t i = 0; i < count(work->out); i++) put(work->out, i, i < work->count ? work->numbers[i] : -1);
    return 0;
}
#define SAY(value) (*executor)->numbers[(*executor)->count++] = (value)
#define SAY_EACH(n, value) for (int i = 0; i < (n); i++) SAY(value)

int aclnnEchoGetWorkspaceSize(int8_t tiny, float single, int32_t word, double wide, bool flag, int plain, uint64_t large,
                              int64_t whole, char *text, int dtype, aclScalar *scalar, aclIntArray *wholes,
                              aclFloatArray *singles, aclBoolArray *flags, aclScalarList *scalars, aclTensor *bias,
                              aclTensor *out, OUTPUTS) {
    PLAN(recite, .out = out);
    SAY(tiny), SAY(single), SAY(word), SAY(wide), SAY(flag), SAY(plain), SAY(large), SAY(whole), SAY(atoi(text)), SAY(dtype);
    SAY(scalar->dtype), SAY(value_of(scalar));
    SAY_EACH(wholes->size, wholes->items[i]);
    SAY_EACH(singles->size, singles->items[i]);
    SAY_EACH(flags->size, flags->items[i]);
    SAY_EACH(scalars->size, value_of(scalars->items[i]));
    return SAY(bias != NULL), 0;
}

int aclnnDescribeGetWorkspaceSize(aclTensor *self, aclTensor *out, OUTPUTS) {
    PLAN(recite, .out = out);
    SAY(deterministic), SAY(self->dtype), SAY(self->format), SAY(self->offset);
    SAY_EACH(self->rank, self->shape[i]);
    SAY_EACH(self->rank, self->strides[i]);
    SAY_EACH(self->storage_rank, self->storage[i]);
    return 0;
}

static int copy(aclOpExecutor *work) {
    float *held = work->workspace, *out = reach(work->out->data);
    int64_t n = count(work->self);
    if (HAS("exception")) return refuse(CORE_EXCEPTION, "EZ9999: the address is out of range.");
    if (HAS("crash")) raise(SIGSEGV);
    while (HAS("hang")) pause();
    for (int64_t i = 0; i < n; i++) held[i] = get(work->self, i) + (HAS("trusts the workspace") ? held[i] : 0);
    for (int64_t i = 0; i < (HAS("tail") ? n / 8 * 8 : n); i++) put(work->out, i, held[i]);
    if (HAS("overrun")) out[n] = 0;
    if (HAS("rounds up") || HAS("a block more")) /* as a kernel does that moves whole blocks of 32 bytes */
        for (int64_t i = n; i < (n + 7) / 8 * 8 + 8 * HAS("a block more"); i++) out[work->out->offset + i] = held[i] = 0;
    if (HAS("underrun")) out[-1] = 0;
    if (HAS("workspace")) held[n] = 0;
    if (HAS("input")) put(work->self, 0, 77);
    if (HAS("shape")) work->out->shape[0]++;
    return 0;
}

int aclnnCopyGetWorkspaceSize(aclTensor *self, const char *fault, aclTensor *out, OUTPUTS) {
    PLAN(copy, self, .out = out);
    strncpy((*executor)->text, fault, 31);
    return *size = strcmp(fault, "greedy") ? count(self) * sizeof(float) : 1ull << 40, 0;
}

LAUNCH(InplaceAdd) LAUNCH(ReduceSum) LAUNCH(Cat) LAUNCH(Split) LAUNCH(MaskedSelect) LAUNCH(Echo) LAUNCH(Describe) LAUNCH(Copy)
#endif
