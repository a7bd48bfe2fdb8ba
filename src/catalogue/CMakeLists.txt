add_library(memfit_catalogue STATIC card.cpp catalogue.cpp kernels.cpp own_card.cpp visibility.cpp)
target_link_libraries(memfit_catalogue PUBLIC ${CMAKE_DL_LIBS})
