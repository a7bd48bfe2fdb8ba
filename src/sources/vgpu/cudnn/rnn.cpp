#include "models/rnn_layout.hpp"
#include "sources/vgpu/core/handles.hpp"
#include "sources/vgpu/cudnn/tensor.hpp"
#include "sources/vgpu/job/workspace.hpp"

namespace memfit::vgpu {
namespace {

struct Network {
  RnnLayout layout;
  int type = abi::CUDNN_DATA_FLOAT;
};

struct Sequences {
  Bytes positions = 0;
};

void describe(const Network& network, RnnLayout::Part part, Address weights, Handle descriptor,
              Address* start) {
  const bool exists = part.rows > 0;
  answer(start, exists ? weights + part.offset * cudnn_element_size(network.type) : 0);
  if (const std::shared_ptr<CudnnTensor> tensor = Handles<CudnnTensor>::find(descriptor)) {
    const auto rows = static_cast<std::int64_t>(part.rows);
    const auto columns = static_cast<std::int64_t>(part.columns);
    *tensor = exists ? CudnnTensor{network.type, {1, rows, columns}, {rows * columns, columns, 1}}
                     : CudnnTensor{network.type};
  }
}

}  // namespace

MEMFIT_EXPORT int cudnnCreateRNNDescriptor(Handle* out) try {
  return answer(out, Handles<Network>::create());
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cudnnDestroyRNNDescriptor(Handle network) try {
  Handles<Network>::destroy(network);
  return kSuccess;
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cudnnCreateRNNDataDescriptor(Handle* out) try {
  return answer(out, Handles<Sequences>::create());
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cudnnDestroyRNNDataDescriptor(Handle sequences) try {
  Handles<Sequences>::destroy(sequences);
  return kSuccess;
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cudnnSetRNNDescriptor_v8(Handle handle, int /*algorithm*/, int cell, int bias,
                                           int direction, int input_mode, int type,
                                           int /*precision*/, int /*math*/, unsigned inputs,
                                           unsigned hidden, unsigned projection,
                                           unsigned layers) try {
  const std::shared_ptr<Network> network = Handles<Network>::find(handle);
  if (!network) {
    return abi::CUDNN_STATUS_BAD_PARAM;
  }
  if (bias != abi::CUDNN_RNN_DOUBLE_BIAS || input_mode != abi::CUDNN_LINEAR_INPUT) {
    return unmodelled("cudnnSetRNNDescriptor_v8 in this mode", abi::CUDNN_STATUS_NOT_SUPPORTED);
  }
  network->type = type;
  network->layout = {.gates = cell == abi::CUDNN_LSTM  ? 4U
                              : cell == abi::CUDNN_GRU ? 3U
                                                       : 1U,
                     .directions = direction == abi::CUDNN_BIDIRECTIONAL ? 2U : 1U,
                     .inputs = inputs,
                     .hidden = hidden,
                     .outputs = projection > 0 ? projection : hidden,
                     .layers = layers};
  return kSuccess;
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cudnnSetRNNDataDescriptor(Handle handle, int /*type*/, int /*layout*/,
                                            unsigned longest, unsigned batch) try {
  const std::shared_ptr<Sequences> sequences = Handles<Sequences>::find(handle);
  return sequences ? answer(&sequences->positions, Bytes{longest} * batch)
                   : abi::CUDNN_STATUS_BAD_PARAM;
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cudnnGetRNNWeightSpaceSize(Handle, Handle handle, std::size_t* size) try {
  const std::shared_ptr<Network> network = Handles<Network>::find(handle);
  return network ? answer(size, network->layout.weights() * cudnn_element_size(network->type))
                 : abi::CUDNN_STATUS_BAD_PARAM;
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cudnnGetRNNWeightParams(Handle, Handle handle, unsigned cell, std::size_t,
                                          Address weights, unsigned part, Handle matrix,
                                          Address* matrix_start, Handle bias,
                                          Address* bias_start) try {
  const std::shared_ptr<Network> network = Handles<Network>::find(handle);
  if (!network) {
    return abi::CUDNN_STATUS_BAD_PARAM;
  }
  describe(*network, network->layout.matrix(cell, part), weights, matrix, matrix_start);
  describe(*network, network->layout.bias(cell, part), weights, bias, bias_start);
  return kSuccess;
}
MEMFIT_CATCH(kFault)

MEMFIT_EXPORT int cudnnGetRNNTempSpaceSizes(Handle, Handle handle, int mode, Handle data,
                                            std::size_t* workspace, std::size_t* reserve) try {
  const std::shared_ptr<Network> network = Handles<Network>::find(handle);
  const std::shared_ptr<Sequences> sequences = Handles<Sequences>::find(data);
  if (!network || !sequences) {
    return abi::CUDNN_STATUS_BAD_PARAM;
  }
  const bool training = mode == abi::CUDNN_FWD_MODE_TRAINING;
  const Bytes element = cudnn_element_size(network->type);
  modelled_workspace(reserve,
                     training ? network->layout.reserve_bytes(sequences->positions, element) : 0,
                     Category::activations);
  return modelled_workspace(workspace,
                            network->layout.workspace_bytes(sequences->positions, element));
}
MEMFIT_CATCH(kFault)

}  // namespace memfit::vgpu
