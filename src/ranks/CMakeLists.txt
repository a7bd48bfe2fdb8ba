add_library(memfit_ranks STATIC board.cpp process_tree.cpp sentry.cpp)
target_link_libraries(_core PRIVATE memfit_ranks)
