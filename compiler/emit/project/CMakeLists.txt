# Written by onnx2cann. To build: source the toolkit's set_env.sh, then
#   cmake -S . -B build && cmake --build build && build/runner --help
cmake_minimum_required(VERSION 3.14)
project(@LIBRARY@ LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)  # so that the built files can move together
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-Wall -Wextra)

if(NOT ASCEND_HOME_PATH)
  set(ASCEND_HOME_PATH "$ENV{ASCEND_HOME_PATH}")
endif()
if(NOT EXISTS "${ASCEND_HOME_PATH}/include/acl/acl.h")
  message(FATAL_ERROR "No CANN toolkit at ASCEND_HOME_PATH ('${ASCEND_HOME_PATH}'). Source its set_env.sh first.")
endif()

if(NOT ASCEND_LIBRARY_PATH)  # a cross-compiler needs the libraries for the board's processor
  set(ASCEND_LIBRARY_PATH "${ASCEND_HOME_PATH}/lib64")
endif()

# Newer toolkits split libopapi in three, and the two forms must not be linked together.
if(EXISTS "${ASCEND_LIBRARY_PATH}/libopapi_nn.so")
  set(operator_libraries opapi_math opapi_nn opapi_cv)
else()
  set(operator_libraries opapi)
endif()

add_library(@PREFIX@_runtime STATIC handles.cpp steps.cpp views.cpp)
target_include_directories(@PREFIX@_runtime SYSTEM PUBLIC "${ASCEND_HOME_PATH}/include" "${ASCEND_HOME_PATH}/include/aclnn")
target_link_directories(@PREFIX@_runtime PUBLIC "${ASCEND_LIBRARY_PATH}")
# Operators are looked up at start-up, so the linker must keep their libraries although it sees no use of them.
target_link_libraries(@PREFIX@_runtime PUBLIC -Wl,--no-as-needed ascendcl nnopbase ${operator_libraries} ${CMAKE_DL_LIBS})

add_library(@LIBRARY@ SHARED @SOURCES@)
target_include_directories(@LIBRARY@ PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_directories(@LIBRARY@ PUBLIC "${ASCEND_LIBRARY_PATH}")
target_link_libraries(@LIBRARY@ PRIVATE @PREFIX@_runtime)
# It only lists the calls, once, at start-up: optimising it would cost build time and gain nothing.
set_source_files_properties(calls.cpp PROPERTIES COMPILE_OPTIONS -O0)
configure_file(weights.bin weights.bin COPYONLY)

add_executable(@RUNNER@ runner.cpp)
set_target_properties(@RUNNER@ PROPERTIES OUTPUT_NAME runner)
target_link_libraries(@RUNNER@ PRIVATE @LIBRARY@ $<$<CXX_COMPILER_ID:GNU>:stdc++fs>)
