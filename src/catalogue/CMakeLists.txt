add_library(memfit_catalogue STATIC card.cpp catalogue.cpp kernels.cpp own_card.cpp)
target_link_libraries(memfit_catalogue PUBLIC memfit_machine)
