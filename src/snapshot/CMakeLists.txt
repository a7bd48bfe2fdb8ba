add_library(memfit_snapshot STATIC
  contents.cpp convert.cpp export.cpp history.cpp pickle.cpp pickle_writer.cpp stacks.cpp
  structure.cpp)
target_link_libraries(memfit_snapshot PUBLIC memfit_explain)
target_link_libraries(_core PRIVATE memfit_snapshot)
