# The layers, from the bottom up. Each links only those above it in this file, and
# tests/test_layers.py holds the includes to the same order.

add_subdirectory(machine)

# Before glibc 2.34, threads are a library of their own.
find_package(Threads REQUIRED)
link_libraries(Threads::Threads)

add_library(memfit_recording STATIC
  recording/code_origin.cpp recording/condense.cpp recording/process_log.cpp recording/reader.cpp recording/survey.cpp
  recording/writer.cpp)

add_library(memfit_models STATIC
  models/allocator/address_space.cpp models/allocator/allocator.cpp
  models/allocator/block_pool.cpp models/allocator/caching.cpp models/allocator/expandable.cpp
  models/allocator/mps.cpp models/allocator/mps_buffers.cpp models/allocator/mps_placement.cpp
  models/allocator/ranges.cpp models/allocator/settings.cpp
  models/cards/card.cpp models/cards/catalogue.cpp models/cards/kernels.cpp
  models/cards/own_card.cpp models/cards/variants.cpp
  models/driver.cpp models/workspaces.cpp)
target_link_libraries(memfit_models PUBLIC memfit_machine)

add_library(memfit_watcher STATIC
  recorder/step_clock.cpp recorder/stop_rule.cpp recorder/watcher.cpp
  recorder/loops/ceiling.cpp recorder/loops/growth_watch.cpp recorder/loops/high_water.cpp
  recorder/loops/host_growth.cpp recorder/loops/iteration_meter.cpp
  recorder/loops/joint_sizes.cpp recorder/loops/pairings.cpp
  recorder/loops/patience.cpp recorder/loops/size_history.cpp recorder/loops/skip_rule.cpp)
target_link_libraries(memfit_watcher PUBLIC memfit_recording)

# The C interface that every library inside a job exports. An object library: a static one would
# let the linker drop the exported functions.
add_library(memfit_recorder_api OBJECT
  recorder/api.cpp recorder/c10.cpp recorder/process.cpp recorder/python_stack.cpp)
target_link_libraries(memfit_recorder_api PUBLIC memfit_watcher ${CMAKE_DL_LIBS})

add_library(memfit_settings STATIC recorder/prediction/settings.cpp)
target_link_libraries(memfit_settings PUBLIC memfit_watcher memfit_models)

# What both engines add to that interface in a predicted job.
add_library(memfit_prediction_api OBJECT
  recorder/prediction/coverage_api.cpp recorder/prediction/engine.cpp
  recorder/prediction/host_projection.cpp recorder/prediction/loops_api.cpp)
target_link_libraries(memfit_prediction_api PUBLIC memfit_settings)

add_library(memfit_snapshot STATIC
  sources/snapshot/contents.cpp sources/snapshot/convert.cpp sources/snapshot/history.cpp
  sources/snapshot/pickle.cpp sources/snapshot/pickle_writer.cpp sources/snapshot/stacks.cpp
  sources/snapshot/structure.cpp)
target_link_libraries(memfit_snapshot PUBLIC memfit_models memfit_recording)

# A library that a job loads through ctypes, since the job may run another Python than memfit.
function(memfit_add_injected_library name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE memfit_recorder_api)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # libgcc stays shared, because PyTorch's exceptions pass through this library.
    set(exports ${PROJECT_SOURCE_DIR}/src/recorder/exports.map)
    target_link_options(${name} PRIVATE
      -static-libstdc++ LINKER:--version-script=${exports} LINKER:--no-undefined LINKER:-Bsymbolic
      LINKER:-z,nodelete)
    set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
  endif()
  install(TARGETS ${name} DESTINATION ${MEMFIT_NATIVE_DIR})
endfunction()

memfit_add_injected_library(memfit_tracer
  sources/tracer/api.cpp sources/tracer/device.cpp sources/tracer/process.cpp)
target_link_libraries(memfit_tracer PRIVATE memfit_prediction_api)

add_library(memfit_ranks STATIC
  sources/vgpu/ranks/hang_detector.cpp sources/vgpu/ranks/rank_table.cpp)
target_link_libraries(memfit_ranks PUBLIC memfit_machine)

add_library(memfit_host_watch STATIC sources/real/host_watch.cpp)
target_link_libraries(memfit_host_watch PUBLIC memfit_machine memfit_recording)

add_subdirectory(sources/real)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_subdirectory(sources/vgpu)
  add_subdirectory(guard)
endif()

add_library(memfit_analysis STATIC
  analysis/analysis.cpp analysis/saved.cpp
  analysis/timeline/blocks.cpp analysis/timeline/extent.cpp analysis/timeline/growth.cpp
  analysis/timeline/host.cpp analysis/timeline/layout.cpp analysis/timeline/progress.cpp
  analysis/timeline/keepers.cpp analysis/timeline/modules.cpp analysis/timeline/reading.cpp
  analysis/timeline/stack_table.cpp analysis/timeline/timeline.cpp analysis/timeline/usage.cpp
  analysis/timeline/workers.cpp
  analysis/verdict/card_counts.cpp analysis/verdict/card_fits.cpp analysis/verdict/carryover.cpp
  analysis/verdict/coverage.cpp analysis/verdict/device_reports.cpp
  analysis/verdict/growth_verdict.cpp analysis/verdict/host_verdict.cpp analysis/verdict/largest.cpp
  analysis/verdict/missing_package.cpp analysis/verdict/on_card.cpp analysis/verdict/pressure.cpp
  analysis/verdict/sharing.cpp
  analysis/verdict/out_of_memory.cpp analysis/verdict/rank_outcome.cpp analysis/verdict/verdict.cpp
  analysis/verdict/serving.cpp
  analysis/ledger/comparison.cpp analysis/ledger/ledger.cpp analysis/ledger/oom_message.cpp
  analysis/ledger/last_failures.cpp analysis/ledger/segments.cpp
  analysis/advice/advice.cpp analysis/advice/early_frees.cpp analysis/advice/optimizer_changes.cpp
  analysis/advice/question.cpp analysis/advice/repeat.cpp analysis/advice/replay.cpp
  analysis/advice/cures.cpp analysis/advice/smaller_work.cpp analysis/advice/trace.cpp
  analysis/advice/least_reserve.cpp analysis/advice/needless_holds.cpp analysis/advice/trials.cpp
  analysis/chart/chart.cpp analysis/chart/detail.cpp analysis/chart/snapshot_export.cpp)
target_link_libraries(memfit_analysis PUBLIC memfit_snapshot)

add_subdirectory(bindings)

option(MEMFIT_BENCHMARKS "Build the replay benchmark, which needs Google Benchmark" OFF)
if(MEMFIT_BENCHMARKS)
  find_package(benchmark REQUIRED)
  add_executable(replay_benchmark ${PROJECT_SOURCE_DIR}/benchmarks/allocator/replay.cpp)
  target_link_libraries(replay_benchmark PRIVATE memfit_analysis benchmark::benchmark)
endif()
