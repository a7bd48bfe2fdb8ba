add_library(memfit_explain STATIC
  chart.cpp code_origin.cpp comparison.cpp detail.cpp extent.cpp layout.cpp ledger.cpp message.cpp
  on_card.cpp ranges.cpp)
target_link_libraries(memfit_explain PUBLIC memfit_analysis memfit_allocator)
target_link_libraries(_core PRIVATE memfit_explain)
target_sources(_core PRIVATE ../bindings/chart.cpp)
