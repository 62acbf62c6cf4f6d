/* Pretend aclnn kernels. Copying, casting and filling work; there is no arithmetic. build.py adds every other kernel,
 * as one that succeeds and writes nothing.
 *
 * A kernel is called in two steps: aclnnXGetWorkspaceSize takes the arguments and gives an executor, which aclnnX runs.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, AI_CORE_EXCEPTION = 507015, MAX_RANK = 32, FRACTAL_NZ = 29 };

/* The values of aclDataType */
enum { FP32 = 0, FP16 = 1, INT8 = 2, INT32 = 3, UINT8 = 4, INT16 = 6, UINT16 = 7, UINT32 = 8, INT64 = 9, UINT64 = 10,
       FP64 = 11, BOOL = 12, COMPLEX64 = 16, COMPLEX128 = 17, BF16 = 27, COMPLEX32 = 33 };

typedef struct {
    int dtype, rank;
    int64_t shape[MAX_RANK], strides[MAX_RANK];
    char *first; /* element */
} Tensor;

typedef struct {
    int dtype;
    _Alignas(16) char bytes[16];
} Scalar;

typedef struct {
    Tensor target, source;
    Scalar value; /* where the source lies, if it is a scalar */
} Copy;

static int64_t item_size(int dtype) {
    switch (dtype) {
        case FP16: case BF16: case INT16: case UINT16: return 2;
        case FP32: case INT32: case UINT32: case COMPLEX32: return 4;
        case FP64: case INT64: case UINT64: case COMPLEX64: return 8;
        case COMPLEX128: return 16;
        default: return 1;
    }
}

/* Arguments */

int64_t last_nz_storage[6]; /* for the tests: the storage's shape of the last FRACTAL_NZ argument, then zeros */

Tensor *aclCreateTensor(const int64_t *shape, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                        int format, const int64_t *storage_shape, uint64_t storage_rank, char *storage) {
    Tensor *tensor = calloc(1, sizeof *tensor);
    for (uint64_t i = 0; format == FRACTAL_NZ && i < 6; i++) last_nz_storage[i] = i < storage_rank ? storage_shape[i] : 0;
    tensor->dtype = dtype;
    tensor->rank = rank;
    tensor->first = storage + offset * item_size(dtype);
    memcpy(tensor->shape, shape, rank * sizeof *shape);
    if (strides) memcpy(tensor->strides, strides, rank * sizeof *strides);
    return tensor;
}

Scalar *aclCreateScalar(const void *value, int dtype) {
    Scalar *scalar = calloc(1, sizeof *scalar);
    scalar->dtype = dtype;
    memcpy(scalar->bytes, value, item_size(dtype));
    return scalar;
}

/* How torch_npu learns the size of a result such as nonzero's. It frees the shape. */
int aclGetViewShape(const Tensor *tensor, int64_t **shape, uint64_t *rank) {
    *rank = tensor->rank;
    *shape = memcpy(malloc(sizeof tensor->shape), tensor->shape, sizeof tensor->shape);
    return OK;
}

static void *unread_list(void) { return malloc(1); }

static int destroy(void *argument) {
    free(argument);
    return OK;
}

#define DESTROYED(Kind) int aclDestroy##Kind(void *) __attribute__((alias("destroy")));
#define UNREAD(Kind) DESTROYED(Kind) void *aclCreate##Kind(void) __attribute__((alias("unread_list")));
DESTROYED(Tensor) DESTROYED(Scalar)
UNREAD(IntArray) UNREAD(FloatArray) UNREAD(BoolArray) UNREAD(TensorList) UNREAD(ScalarList)

/* Casts. A long double holds every value of every real dtype. */

#define NATIVE_DTYPES(X) \
    X(FP16, _Float16) X(FP32, float) X(FP64, double) X(INT8, int8_t) X(INT16, int16_t) X(INT32, int32_t) X(INT64, int64_t)

typedef union {
    float value;
    uint32_t bits;
} Float32;

static long double load(const char *element, int dtype) {
#define LOAD(code, type) case code: return *(const type *)element;
    switch (dtype) {
        NATIVE_DTYPES(LOAD)
        case BF16: return (Float32){.bits = (uint32_t)*(const uint16_t *)element << 16}.value;
        default: return *(const uint8_t *)element;
    }
}

static uint16_t to_bf16(float value) {
    uint32_t bits = (Float32){.value = value}.bits;
    if (value != value) return 0x7FC0;
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16; /* ties go to even */
}

static void store(char *element, int dtype, long double value) {
#define STORE(code, type) case code: *(type *)element = value; break;
    switch (dtype) {
        NATIVE_DTYPES(STORE)
        case BF16: *(uint16_t *)element = to_bf16(value); break;
        case BOOL: *element = value != 0; break;
        default: *element = (int64_t)value;
    }
}

/* Copies, with broadcasting */

static void copy_from_axis(int axis, const Tensor *target, char *to, const Tensor *source, const char *from) {
    int64_t size = item_size(target->dtype);
    if (axis == target->rank) {
        if (target->dtype == source->dtype) memmove(to, from, size);
        else store(to, target->dtype, load(from, source->dtype));
        return;
    }
    int source_axis = axis - target->rank + source->rank;
    int is_broadcast = source_axis < 0 || source->shape[source_axis] == 1;
    int64_t count = target->shape[axis], to_step = target->strides[axis] * size;
    int64_t from_step = is_broadcast ? 0 : source->strides[source_axis] * item_size(source->dtype);
    if (axis == target->rank - 1 && to_step == 1 && from_step == 0 && count > 0) { /* the guards fill many megabytes */
        copy_from_axis(axis + 1, target, to, source, from);
        memset(to, *to, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) copy_from_axis(axis + 1, target, to + i * to_step, source, from + i * from_step);
}

static int run_copy(void *workspace, uint64_t size, Copy *copy) {
    copy_from_axis(0, &copy->target, copy->target.first, &copy->source, copy->source.first);
    return destroy(copy);
}

int aclnnInplaceCopyGetWorkspaceSize(const Tensor *target, const Tensor *source, uint64_t *size, Copy **executor) {
    *executor = malloc(sizeof **executor);
    **executor = (Copy){.target = *target, .source = *source};
    return OK;
}

int aclnnCastGetWorkspaceSize(const Tensor *source, int dtype, const Tensor *target, uint64_t *size, Copy **executor) {
    return aclnnInplaceCopyGetWorkspaceSize(target, source, size, executor);
}

int aclnnInplaceFillScalarGetWorkspaceSize(const Tensor *target, const Scalar *value, uint64_t *size, Copy **executor) {
    aclnnInplaceCopyGetWorkspaceSize(target, &(Tensor){.dtype = value->dtype}, size, executor);
    (*executor)->value = *value;
    (*executor)->source.first = (*executor)->value.bytes;
    return OK;
}

int aclnnInplaceZeroGetWorkspaceSize(const Tensor *target, uint64_t *size, Copy **executor) {
    return aclnnInplaceFillScalarGetWorkspaceSize(target, &(Scalar){.dtype = target->dtype}, size, executor);
}

int aclnnInplaceOneGetWorkspaceSize(const Tensor *target, uint64_t *size, Copy **executor) {
    return aclnnInplaceFillScalarGetWorkspaceSize(target, &(Scalar){UINT8, {1}}, size, executor);
}

#define COPIES(kernel) int kernel(void *, uint64_t, Copy *) __attribute__((alias("run_copy")));
COPIES(aclnnInplaceCopy) COPIES(aclnnCast) COPIES(aclnnInplaceFillScalar) COPIES(aclnnInplaceZero) COPIES(aclnnInplaceOne)

/* For the tests: the precision that the last matmul or convolution was allowed, and a kernel that fails once queued */

int8_t last_cube_math_type = -1;

int aclnnMatmulGetWorkspaceSize(void *left, void *right, void *out, int8_t cube_math_type) {
    last_cube_math_type = cube_math_type;
    return OK;
}

int aclnnConvolutionGetWorkspaceSize(void *input, void *weight, void *bias, void *stride, void *padding, void *dilation,
                                     _Bool transposed, void *output_padding, int64_t groups, void *out,
                                     int8_t cube_math_type) {
    last_cube_math_type = cube_math_type;
    return OK;
}

int aclnnErfinv(void) { return AI_CORE_EXCEPTION; }
