add_library(memfit_advice STATIC
  advice.cpp early_frees.cpp optimizer_changes.cpp repeat.cpp replay.cpp trace.cpp trials.cpp)
target_link_libraries(memfit_advice PUBLIC memfit_allocator memfit_analysis)
target_link_libraries(_core PRIVATE memfit_advice)
target_sources(_core PRIVATE ../bindings/advice.cpp)
