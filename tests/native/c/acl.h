/* What the pretend CANN's runtime and its operators share. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FP32 = 0, INT32 = 3, INT64 = 9, FP64 = 11, BOOL = 12, BF16 = 27, INT4 = 29 };
enum { NULL_ARGUMENT = 161001, INVALID_ARGUMENT = 161002, RUNTIME_FAILED = 361001, CORE_EXCEPTION = 507015 };

typedef int aclnnStatus, aclDataType;
typedef struct { int dtype, format, rank, storage_rank; int64_t shape[8], strides[8], storage[8], offset; void *data; } aclTensor;
typedef struct { int dtype; char bytes[16]; } aclScalar;
typedef struct { uint64_t size; int64_t items[16]; } aclIntArray;
typedef struct { uint64_t size; float items[16]; } aclFloatArray;
typedef struct { uint64_t size; bool items[16]; } aclBoolArray;
typedef struct { uint64_t size; aclTensor *items[16]; } aclTensorList;
typedef struct { uint64_t size; aclScalar *items[16]; } aclScalarList;

typedef struct aclOpExecutor {
    int (*kernel)(struct aclOpExecutor *);
    aclTensor *self, *other, *out;
    aclTensorList *list;
    double numbers[64];
    int count;
    char text[32];
    void *workspace;
} aclOpExecutor;

extern int64_t deterministic;
void *reach(void *device_address);
int enqueue(void *stream, aclOpExecutor *work);
int refuse(int status, const char *message);
