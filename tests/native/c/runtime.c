/* A pretend CANN runtime. As on a card, the host cannot read device memory, and a kernel runs only when it is waited for. */
#include <stdlib.h>
#include <string.h>

#include "acl.h"

#define ON_DEVICE ((uintptr_t)1 << 54)

int64_t deterministic;
int alive; /* blocks and handles */
static bool initialised, device_set;
static const char *recent;
static aclOpExecutor *waiting;

static bool on_device(const void *address) { return (uintptr_t)address & ON_DEVICE; }
static void *made(size_t size) { return alive++, calloc(1, size); }
static int destroyed(void *handle) { return alive -= handle != NULL, free(handle), 0; }

void *reach(void *address) { return on_device(address) ? (void *)((uintptr_t)address ^ ON_DEVICE) : NULL; }
int refuse(int status, const char *message) { return recent = message, status; }
int enqueue(void *stream, aclOpExecutor *work) { return stream == &waiting ? (waiting = work, 0) : 107003; }

int aclInit(const char *config) { return initialised ? 100002 : (initialised = true, 0); }
int aclrtSetDevice(int32_t index) { return initialised && index == 0 ? (device_set = true, 0) : 107001; }
int aclrtCreateStream(void **stream) { return *stream = &waiting, device_set ? 0 : 107002; }
int aclrtCtxSetSysParamOpt(int option, int64_t value) { return deterministic = value, option; }
const char *aclrtGetSocName(void) { return "Ascend910B3"; }

const char *aclGetRecentErrMsg(void) {
    const char *message = recent;
    return recent = NULL, message;
}

int aclrtSynchronizeStream(void *stream) {
    int status = waiting ? waiting->kernel(waiting) : 0;
    return free(waiting), waiting = NULL, status;
}

int aclrtMalloc(void **address, size_t size, int policy) {
    if (!size || size >> 32) return refuse(207001, "EL0004: Failed to allocate memory.");
    return *address = (void *)((uintptr_t)made(size) | ON_DEVICE), 0;
}

int aclrtFree(void *address) { return destroyed(reach(address)); }
int aclrtMemset(void *to, size_t room, int32_t byte, size_t size) { return memset(reach(to), byte, size), size > room; }

int aclrtMemcpy(void *to, size_t room, void *from, size_t size, int kind) {
    if (size > room || kind != on_device(to) + 2 * on_device(from)) return 100000;
    return memcpy(on_device(to) ? reach(to) : to, on_device(from) ? reach(from) : from, size), 0;
}

aclTensor *aclCreateTensor(const int64_t *shape, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                           int format, const int64_t *storage, uint64_t storage_rank, void *data) {
    aclTensor *tensor = made(sizeof *tensor);
    *tensor = (aclTensor){dtype, format, rank, storage_rank, .offset = offset, .data = data};
    memcpy(tensor->shape, shape, 8 * rank);
    memcpy(tensor->strides, strides, 8 * rank);
    memcpy(tensor->storage, storage, 8 * storage_rank);
    return tensor;
}

aclScalar *aclCreateScalar(void *value, int dtype) {
    aclScalar *scalar = made(sizeof *scalar);
    scalar->dtype = dtype;
    memcpy(scalar->bytes, value, dtype == BOOL ? 1 : dtype == BF16 ? 2 : dtype == FP32 || dtype == INT32 ? 4 : 8);
    return scalar;
}

#define SEQUENCE(Kind)                                             \
    acl##Kind *aclCreate##Kind(const void *items, uint64_t size) { \
        acl##Kind *all = made(sizeof *all);                        \
        memcpy(all->items, items, size * sizeof *all->items);      \
        return all->size = size, all;                              \
    }
SEQUENCE(IntArray) SEQUENCE(FloatArray) SEQUENCE(BoolArray) SEQUENCE(TensorList) SEQUENCE(ScalarList)

#define DESTROY(Kind) int aclDestroy##Kind(acl##Kind *handle) { return destroyed(handle); }
DESTROY(Tensor) DESTROY(Scalar) DESTROY(IntArray) DESTROY(FloatArray) DESTROY(BoolArray)

#define DESTROY_LIST(Kind)                                                   \
    int aclDestroy##Kind(acl##Kind *list) {                                  \
        for (uint64_t i = 0; i < list->size; i++) destroyed(list->items[i]); \
        return destroyed(list);                                              \
    }
DESTROY_LIST(TensorList) DESTROY_LIST(ScalarList)

int aclGetViewShape(const aclTensor *tensor, int64_t **shape, uint64_t *rank) {
    *shape = memcpy(malloc(sizeof tensor->shape), tensor->shape, sizeof tensor->shape);
    return *rank = tensor->rank, 0;
}
