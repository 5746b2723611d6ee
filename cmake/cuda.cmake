# Sets up nvcc, for a build with TFKEEP_CUDA.

find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin REQUIRED)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Without a GPU to ask: the oldest that CUDA 13 knows, and its PTX, which later GPUs compile.
  set(architecture 75)
  execute_process(COMMAND nvidia-smi --list-gpus
    RESULT_VARIABLE no_gpu OUTPUT_QUIET ERROR_QUIET)
  if(NOT no_gpu)
    set(architecture native)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architecture} CACHE STRING "The GPUs to compile for")
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # Only the library that needs it links it.
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

# CMake before 3.25.2 does not know that nvcc speaks C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)

# The first two round as the CPU's loops do: no fused multiply-adds, and no subnormal floats.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--ftz=true;--expt-relaxed-constexpr;-Xcompiler=-Wall>")

# The static runtime starts without a driver. By its path, an installed tfkeep needs no CUDA package.
get_target_property(tfkeep_cuda_runtime CUDA::cudart_static IMPORTED_LOCATION)
