# With COMPONENTS, such as events, only those parts' dependencies have to be installed.
set(tfkeep_parts ${tfkeep_FIND_COMPONENTS})
if(NOT tfkeep_parts)
  set(tfkeep_parts all)
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.16...3.25)
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake NO_POLICY_SCOPE)
cmake_policy(POP)
include(${CMAKE_CURRENT_LIST_DIR}/tfkeep-targets.cmake)
