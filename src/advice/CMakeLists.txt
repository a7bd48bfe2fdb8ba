add_library(memfit_advice STATIC
  advice.cpp early_frees.cpp optimizer_changes.cpp repeat.cpp replay.cpp trace.cpp trials.cpp)
target_link_libraries(memfit_advice PUBLIC memfit_allocator memfit_analysis)
target_link_libraries(_core PRIVATE memfit_advice)
target_sources(_core PRIVATE ../bindings/advice.cpp)

option(MEMFIT_BENCHMARKS "Build the replay benchmark, which needs Google Benchmark" OFF)
if(MEMFIT_BENCHMARKS)
  find_package(benchmark REQUIRED)
  add_executable(replay_benchmark ${PROJECT_SOURCE_DIR}/benchmarks/allocator/replay.cpp)
  target_link_libraries(replay_benchmark PRIVATE memfit_advice benchmark::benchmark)
endif()
