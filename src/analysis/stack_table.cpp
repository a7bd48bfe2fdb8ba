#include "analysis/stack_table.hpp"

#include "recording/reader.hpp"

namespace memfit {

void StackTable::add(const record::Function& function) { functions_.push_back(function); }

void StackTable::add(const record::Stack& stack) {
  if (stack.caller > blamed_.size() || stack.function >= functions_.size()) {
    throw RecordingError("the recording is damaged: a stack refers to a missing frame");
  }
  const record::Stack outer = stack.caller == 0 ? stack : blamed_[stack.caller - 1];
  const bool inner_is_as_good =
      functions_[stack.function].origin <= functions_[outer.function].origin;
  blamed_.push_back(inner_is_as_good ? stack : outer);
}

std::optional<Location> StackTable::locate(StackId stack) const {
  if (stack == 0 || stack > blamed_.size()) {
    return std::nullopt;
  }
  const record::Stack& frame = blamed_[stack - 1];
  const record::Function& function = functions_[frame.function];
  return Location{function.file, frame.line, function.name};
}

}  // namespace memfit
