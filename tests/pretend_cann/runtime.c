/* A pretend CANN runtime. Device memory is host memory, and every stream's work is done by the time it is queued.
 * Calls that only have to succeed are not here: build.py adds them. Trailing parameters that are not read are left out.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, NO_CONTEXT = 107002, OUT_OF_MEMORY = 207001, ALIGNMENT = 4096, OPTIONS = 32, OPTION_SIZE = 128 };

static const char *setting(const char *variable, const char *otherwise) {
    const char *value = getenv(variable);
    return value ? value : otherwise;
}

static void *new_handle(void) { return malloc(1); }

static int give_handle(void **handle) {
    *handle = new_handle();
    return OK;
}

/* The machine */

const char *aclrtGetSocName(void) { return setting("PRETEND_SOC", "Ascend910B3"); }
const char *aclGetRecentErrMsg(void) { return ""; }

int aclrtGetDeviceCount(uint32_t *count) {
    *count = atoi(setting("PRETEND_CARDS", "1"));
    return OK;
}

int aclsysGetCANNVersion(int package, char *version) {
    strcpy(version, setting("PRETEND_CANN", "8.5.0"));
    return OK;
}

int aclGetCannAttribute(int attribute, int32_t *is_supported) {
    *is_supported = 1;
    return OK;
}

/* Each thread has a current device. A device's one context is its index plus 1. */

static __thread intptr_t context;

int aclrtSetDevice(int32_t device) {
    context = device + 1;
    return OK;
}

int aclrtGetDevice(int32_t *device) {
    if (!context) return NO_CONTEXT;
    *device = context - 1;
    return OK;
}

int aclrtSetCurrentContext(intptr_t wanted) {
    context = wanted;
    return OK;
}

int aclrtGetCurrentContext(intptr_t *current) {
    *current = context;
    return context ? OK : NO_CONTEXT;
}

/* Memory */

int aclrtMalloc(void **address, size_t size) { return posix_memalign(address, ALIGNMENT, size) ? OUT_OF_MEMORY : OK; }
int aclrtMallocAlign32(void **address, size_t size) { return aclrtMalloc(address, size); }
int aclrtMallocHost(void **address, size_t size) { return aclrtMalloc(address, size); }

int aclrtFree(void *address) {
    free(address);
    return OK;
}

int aclrtFreeHost(void *address) { return aclrtFree(address); }

int aclrtMemcpy(void *target, size_t room, const void *source, size_t size) {
    memmove(target, source, size);
    return OK;
}

int aclrtMemcpyAsync(void *target, size_t room, const void *source, size_t size) {
    return aclrtMemcpy(target, room, source, size);
}

int aclrtMemset(void *target, size_t room, int32_t byte, size_t size) {
    memset(target, byte, size);
    return OK;
}

int aclrtGetMemInfo(int kind, size_t *unused, size_t *total) {
    *unused = *total = (size_t)8 << 30;
    return OK;
}

/* Streams and events */

int aclrtCreateStream(void **stream) { return give_handle(stream); }
int aclrtCreateStreamWithConfig(void **stream) { return give_handle(stream); }
int aclrtCreateEventWithFlag(void **event) { return give_handle(event); }
int aclrtCreateEventExWithFlag(void **event) { return give_handle(event); }

int aclrtQueryEventStatus(void *event, int *is_complete) {
    *is_complete = 1;
    return OK;
}

/* Options, which are kept only to be read back */

enum { JIT_COMPILE = 10 };
static char compile_options[OPTIONS][OPTION_SIZE] = {[JIT_COMPILE] = "disable"};
static int64_t system_options[OPTIONS];

size_t aclGetCompileoptSize(int option) { return OPTION_SIZE; }

int aclSetCompileopt(int option, const char *value) {
    strncpy(compile_options[option % OPTIONS], value, OPTION_SIZE - 1);
    return OK;
}

int aclGetCompileopt(int option, char *value) {
    strcpy(value, compile_options[option % OPTIONS]);
    return OK;
}

int aclrtSetSysParamOpt(int option, int64_t value) {
    system_options[option % OPTIONS] = value;
    return OK;
}

int aclrtGetSysParamOpt(int option, int64_t *value) {
    *value = system_options[option % OPTIONS];
    return OK;
}

/* Operators of the older kind, which are called by name. Only Identity, which casts between formats, does anything:
 * here every format holds its elements in row-major order, with any padding at the end. */

typedef struct {
    void *address;
    size_t size;
} Buffer;

void *aclCreateTensorDesc(void) { return new_handle(); }
void *aclopCreateAttr(void) { return new_handle(); }

Buffer *aclCreateDataBuffer(void *address, size_t size) {
    Buffer *buffer = malloc(sizeof *buffer);
    *buffer = (Buffer){address, size};
    return buffer;
}

int aclopCompileAndExecute(const char *name, int input_count, void *input_types, Buffer **inputs, int output_count,
                           void *output_types, Buffer **outputs) {
    if (strcmp(name, "Identity") == 0) {
        size_t size = inputs[0]->size < outputs[0]->size ? inputs[0]->size : outputs[0]->size;
        memmove(outputs[0]->address, inputs[0]->address, size);
    }
    return OK;
}

int aclopCompileAndExecuteV2(void) __attribute__((alias("aclopCompileAndExecute")));
