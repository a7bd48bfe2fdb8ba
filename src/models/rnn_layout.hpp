#pragma once

#include "recording/records.hpp"

namespace memfit {

/// Where cuDNN keeps a recurrent network's weights, which is exact, and what else it needs, which
/// is modelled on the readings in tests/data/h200/operators.json. Weights are counted in elements.
struct RnnLayout {
  struct Part {
    Bytes offset = 0;
    Bytes rows = 0;
    Bytes columns = 0;
  };

  Bytes gates = 1;
  Bytes directions = 1;
  Bytes inputs = 0;
  Bytes hidden = 0;
  Bytes outputs = 0;  // Less than `hidden` with a projection.
  Bytes layers = 0;

  /// A cell is one direction of one layer. Its parts are the gates on the input, the gates on the
  /// state, and then the projection. All matrices come before all biases.
  [[nodiscard]] Part matrix(Bytes cell, Bytes part) const {
    Bytes offset = 0;
    for (Bytes earlier = 0; earlier < cell; ++earlier) {
      offset += matrix_in_cell(earlier, 2 * gates).offset + (projects() ? outputs * hidden : 0);
    }
    Part found = matrix_in_cell(cell, part);
    found.offset += offset;
    return found;
  }

  /// The projection has none.
  [[nodiscard]] Part bias(Bytes cell, Bytes part) const {
    return {matrix(cells(), 0).offset + (cell * 2 * gates + part) * hidden,
            part < 2 * gates ? hidden : 0, 1};
  }

  [[nodiscard]] Bytes weights() const { return bias(cells(), 0).offset; }

  /// What training keeps for the backward pass: each cell's gates and states, and the output of
  /// each layer but the last, with two bits for its dropout mask.
  [[nodiscard]] Bytes reserve_bytes(Bytes positions, Bytes element) const {
    const Bytes per_cell = gates == kLstmGates ? gates + 1 : gates == kGruGates ? 2 * gates : 1;
    const Bytes between_layers = positions * hidden * (cells() - directions);
    return (positions * hidden * cells() * per_cell + between_layers) * element +
           between_layers / 4;
  }

  /// A copy of the weights, one layer's gates and gradients, and scratch space for cuBLAS.
  [[nodiscard]] Bytes workspace_bytes(Bytes positions, Bytes element) const {
    const Bytes per_position = directions > 1 ? directions * (gates + 3) : kLstmGates;
    return (weights() + positions * hidden * per_position) * element + (cells() + 1) * 8 * kMiB;
  }

  [[nodiscard]] Bytes cells() const { return layers * directions; }
  [[nodiscard]] bool projects() const { return outputs < hidden; }

 private:
  static constexpr Bytes kLstmGates = 4;
  static constexpr Bytes kGruGates = 3;

  [[nodiscard]] Part matrix_in_cell(Bytes cell, Bytes part) const {
    const Bytes width = cell < directions ? inputs : outputs * directions;
    if (part < gates) {
      return {part * hidden * width, hidden, width};
    }
    const Bytes offset = hidden * (gates * width + (part - gates) * outputs);
    return part < 2 * gates ? Part{offset, hidden, outputs} : Part{offset, outputs, hidden};
  }
};

}  // namespace memfit
