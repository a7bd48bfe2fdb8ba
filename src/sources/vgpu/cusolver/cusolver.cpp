// Each workspace is modelled as the matrices that the LAPACK routine of that name keeps beside its
// input, with the block sizes that tests/data/h200/operators.json shows. The status numbers that
// cuSOLVER leaves on the device read back as 0, which is success.
#include <algorithm>
#include <climits>

#include "sources/vgpu/job/workspace.hpp"

namespace memfit::vgpu {
namespace {

using Count = std::int64_t;

constexpr Count factorisation(Count rows, Count columns) { return rows * columns; }

// Householder and Cholesky routines work on one panel of columns at a time.
constexpr Count panel(Count rows, Count columns) {
  return std::max(rows, columns) * std::min<Count>({rows, columns, 256});
}

constexpr Count reflectors(Count rows, Count columns) {
  return std::max(panel(rows, columns), 1024 * (columns + 512));
}

constexpr Count orthogonal_factor(Count rows, Count columns) {
  return 128 * (rows + 2 * columns + 128);
}

constexpr Count orthogonal_product(Count rows, Count columns, Count rank) {
  return (rows + rank) * rank + 256 * (rows + 2 * columns + 256);
}

constexpr Count eigensystem(Count order) { return 4 * order * (order + 40); }

// A batch of small matrices takes as much as one of matrices of this order.
constexpr Count kLeastBatchedOrder = 128;

// A matrix that is not square is first reduced to one that is.
constexpr Count singular_values(Count rows, Count columns) {
  const Count rank = std::min(rows, columns);
  return 2 * rows * columns + (rows == columns ? 72 * rank : 8 * rank * rank);
}

// The classic interface counts elements, in an int.
int in_elements(int* out, Count elements, Bytes element) {
  elements = std::clamp<Count>(elements, 1, INT_MAX);
  expect_modelled(elements * element);
  return answer(out, elements);
}

int in_bytes(std::size_t* on_device, std::size_t* on_host, Count elements, int type) {
  answer(on_host, 0);
  return modelled_workspace(on_device, std::max<Count>(elements, 1) * element_size(type));
}

}  // namespace

// `ortho` and `symmetric` are LAPACK's prefixes, which differ between real and complex types.
#define MEMFIT_SOLVER_SIZES(letter, ortho, symmetric, element)                                     \
  MEMFIT_EXPORT int cusolverDn##letter##getrf_bufferSize(Handle, int m, int n, Address, int,       \
                                                         int* out) try {                           \
    return in_elements(out, factorisation(m, n), element);                                         \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##sytrf_bufferSize(Handle, int n, Address, int,              \
                                                         int* out) try {                           \
    return in_elements(out, panel(n, n), element);                                                 \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##potrf_bufferSize(Handle, int, int n, Address, int,         \
                                                         int* out) try {                           \
    return in_elements(out, panel(n, n), element);                                                 \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##geqrf_bufferSize(Handle, int m, int n, Address, int,       \
                                                         int* out) try {                           \
    return in_elements(out, reflectors(m, n), element);                                            \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##ortho##gqr_bufferSize(Handle, int m, int n, int, Address,  \
                                                              int, Address, int* out) try {        \
    return in_elements(out, orthogonal_factor(m, n), element);                                     \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##ortho##mqr_bufferSize(                                     \
      Handle, int, int, int m, int n, int k, Address, int, Address, Address, int, int* out) try {  \
    return in_elements(out, orthogonal_product(m, n, k), element);                                 \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##symmetric##evd_bufferSize(                                 \
      Handle, int, int, int n, Address, int, Address, int* out) try {                              \
    return in_elements(out, eigensystem(n), element);                                              \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##symmetric##evj_bufferSize(                                 \
      Handle, int, int, int n, Address, int, Address, int* out) try {                              \
    return in_elements(out, eigensystem(n), element);                                              \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##symmetric##evjBatched_bufferSize(                          \
      Handle, int, int, int n, Address, int, Address, int* out, Handle, int batch) try {           \
    return in_elements(out, eigensystem(n) * batch, element);                                      \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##gesvd_bufferSize(Handle, int m, int n, int* out) try {     \
    return in_elements(out, singular_values(m, n), element);                                       \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##gesvdj_bufferSize(Handle, int, int, int m, int n, Address, \
                                                          int, Address, Address, int, Address,     \
                                                          int, int* out) try {                     \
    return in_elements(out, singular_values(m, n), element);                                       \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##gesvdjBatched_bufferSize(                                  \
      Handle, int, int m, int n, Address, int, Address, Address, int, Address, int, int* out,      \
      Handle, int batch) try {                                                                     \
    return in_elements(out, singular_values(m, n) * batch, element);                               \
  }                                                                                                \
  MEMFIT_CATCH(kFault)                                                                             \
  MEMFIT_EXPORT int cusolverDn##letter##gesvdaStridedBatched_bufferSize(                           \
      Handle, int, int, int m, int n, Address, int, Count, Address, Count, Address, int, Count,    \
      Address, int, Count, int* out, int batch) try {                                              \
    return in_elements(out, singular_values(m, n) * batch, element);                               \
  }                                                                                                \
  MEMFIT_CATCH(kFault)

MEMFIT_SOLVER_SIZES(S, or, sy, 4)
MEMFIT_SOLVER_SIZES(D, or, sy, 8)
MEMFIT_SOLVER_SIZES(C, un, he, 8)
MEMFIT_SOLVER_SIZES(Z, un, he, 16)

MEMFIT_EXPORT int cusolverDnXpotrf_bufferSize(Handle, Handle, int, Count n, int type, Address,
                                              Count, int, std::size_t* device,
                                              std::size_t* host) try {
  return in_bytes(device, host, panel(n, n), type);
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cusolverDnXgeqrf_bufferSize(Handle, Handle, Count m, Count n, int type, Address,
                                              Count, int, Address, int, std::size_t* device,
                                              std::size_t* host) try {
  return in_bytes(device, host, reflectors(m, n), type);
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cusolverDnXsytrs_bufferSize(Handle, int, Count n, Count columns, int type,
                                              Address, Count, Address, int, Address, Count,
                                              std::size_t* device, std::size_t* host) try {
  return in_bytes(device, host, factorisation(n, columns), type);
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cusolverDnXsyevd_bufferSize(Handle, Handle, int, int, Count n, int type, Address,
                                              Count, int, Address, int, std::size_t* device,
                                              std::size_t* host) try {
  return in_bytes(device, host, eigensystem(n), type);
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cusolverDnXsyevBatched_bufferSize(Handle, Handle, int, int, Count n, int type,
                                                    Address, Count, int, Address, int,
                                                    std::size_t* device, std::size_t* host,
                                                    Count batch) try {
  return in_bytes(device, host, eigensystem(std::max(n, kLeastBatchedOrder)) * batch, type);
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cusolverDnXgeev_bufferSize(Handle, Handle, int, int, Count n, int type, Address,
                                             Count, int, Address, int, Address, Count, int, Address,
                                             Count, int, std::size_t* device,
                                             std::size_t* host) try {
  return in_bytes(device, host, eigensystem(n), type);
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cusolverDnCreate(Handle* out) try {
  return use_driver(Resource::cusolver_handles) ? answer(out, new_handle())
                                                : abi::CUSOLVER_STATUS_ALLOC_FAILED;
}
MEMFIT_CATCH(kFault)

}  // namespace memfit::vgpu
