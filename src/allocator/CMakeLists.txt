# The virtual GPU's address space is portable, and sharing it makes ties break as they do there.
add_library(memfit_allocator STATIC
  allocator.cpp block_pool.cpp caching.cpp expandable.cpp mps.cpp mps_buffers.cpp mps_placement.cpp
  settings.cpp ../vgpu/core/address_space.cpp)
target_link_libraries(_core PRIVATE memfit_allocator)
