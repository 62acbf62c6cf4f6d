/* The first phases of the pretend operators, written in the ways that real headers are. */
#define ACLNN_API __attribute__((visibility("default")))

/** out = self + alpha * other; not aclnnAddGetWorkspaceSize(int wrong); */
ACLNN_API aclnnStatus aclnnAddGetWorkspaceSize(const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
                                               aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);

ACLNN_API aclnnStatus
aclnnInplaceAddGetWorkspaceSize(aclTensor *selfRef, const aclTensor *other, const aclScalar *alpha,
                                uint64_t *workspaceSize, aclOpExecutor **executor);

ACLNN_API aclnnStatus aclnnReduceSumGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* dims, // each axis, counted from 0
    bool keepDims, /* unused, as is (dtype) */ aclDataType dtype, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);

ACLNN_API aclnnStatus aclnnCatGetWorkspaceSize(const aclTensorList* tensors, aclTensor* out, uint64_t* workspaceSize,
                                               aclOpExecutor** executor);

ACLNN_API aclnnStatus aclnnSplitGetWorkspaceSize(const aclTensor* self, aclTensorList* out, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor);

/* The length of `out` depends on the data. */
ACLNN_API aclnnStatus aclnnMaskedSelectGetWorkspaceSize(const aclTensor* self, const aclTensor* mask, aclTensor* out,
                                                        uint64_t* workspaceSize, aclOpExecutor** executor);

/* Gives back its arguments as numbers. */
ACLNN_API aclnnStatus aclnnEchoGetWorkspaceSize(
    int8_t tiny, float single, int32_t word, double wide, const bool flag, int plain, uint64_t large, const int64_t whole,
    char* text, aclDataType dtype, const aclScalar* scalar, const aclIntArray* wholes, const aclFloatArray* singles,
    const aclBoolArray* flags, const aclScalarList* scalars, const aclTensor* biasOptional, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor);

/* Gives back whether the context is deterministic, and a tensor's dtype, format, offset, shape, strides and storage. */
ACLNN_API aclnnStatus aclnnDescribeGetWorkspaceSize(const aclTensor* self, aclTensor* out, uint64_t* workspaceSize,
                                                    aclOpExecutor** executor);

/* Copies through a workspace, with the fault that is named. */
ACLNN_API aclnnStatus aclnnCopyGetWorkspaceSize(const aclTensor* self, const char* fault, aclTensor* out,
                                                uint64_t* workspaceSize, aclOpExecutor** executor);
