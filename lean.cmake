# Halves the time that llama-cpp-python takes to compile, by leaving out what specdec never loads:
#
#   CMAKE_TOOLCHAIN_FILE="$PWD/lean.cmake" pip install .
#
# The bindings force the second option on, and only a plain variable overrides that, not a -D flag.
set(LLAVA_BUILD OFF)
set(LLAMA_BUILD_COMMON OFF)

# GCC 12 drops the stores that configure a Xeon's AMX tiles, and llama.cpp then crashes.
function(specdec_keep_amx_stores)
  if(TARGET ggml-cpu AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    get_target_property(folder ggml-cpu SOURCE_DIR)
    set_source_files_properties("${folder}/ggml-cpu/amx/mmq.cpp" TARGET_DIRECTORY ggml-cpu
      PROPERTIES COMPILE_OPTIONS "-fno-tree-dse;-fno-dse")
  endif()
endfunction()
if(NOT CMAKE_SCRIPT_MODE_FILE)
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL specdec_keep_amx_stores)
endif()

if(NOT CMAKE_HOST_WIN32 AND NOT CMAKE_CXX_COMPILER)
  separate_arguments(specdec_names UNIX_COMMAND "$ENV{CXX}")
  if(specdec_names)
    list(SUBLIST specdec_names 0 1 specdec_names)
  else()
    set(specdec_names c++ g++ clang++)
  endif()
  find_program(specdec_compiler NAMES ${specdec_names} NO_CACHE)
  if(NOT specdec_compiler)
    message(FATAL_ERROR
      "specdec needs a C++ compiler, and found none (it looked for ${specdec_names}). "
      "Install one, then run the same command again:\n"
      "  Debian, Ubuntu: sudo apt install build-essential\n"
      "  Fedora:         sudo dnf install gcc-c++\n"
      "  macOS:          xcode-select --install\n")
  endif()
endif()
