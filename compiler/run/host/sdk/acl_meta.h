/* aclnn's argument objects and executors, for onnx2cann's host implementation. */
#pragma once

#include "acl/acl.h"

typedef int32_t aclnnStatus;
struct aclFloatArray;
struct aclIntArray;
struct aclOpExecutor;
struct aclScalar;
struct aclTensor;
struct aclTensorList;

extern "C" {
aclTensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType type, const int64_t* strides,
                           int64_t offset, aclFormat format, const int64_t* storage, uint64_t storage_rank, void* data);
aclTensorList* aclCreateTensorList(const aclTensor* const* tensors, uint64_t count);
aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count);
aclFloatArray* aclCreateFloatArray(const float* values, uint64_t count);
aclScalar* aclCreateScalar(void* value, aclDataType type);
aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** lengths, uint64_t* rank);
aclnnStatus aclDestroyTensor(const aclTensor* tensor);
aclnnStatus aclDestroyTensorList(const aclTensorList* list);
aclnnStatus aclDestroyIntArray(const aclIntArray* array);
aclnnStatus aclDestroyFloatArray(const aclFloatArray* array);
aclnnStatus aclDestroyScalar(const aclScalar* scalar);
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor);
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor);
}
