add_executable(bench-start start.cc)
target_link_libraries(bench-start PRIVATE davit_core)
set_target_properties(bench-start PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

if(TARGET davit-node)
  add_executable(bench-node node.cc)
  target_link_libraries(bench-node PRIVATE fake_kubelet fake_api_server)
  set_target_properties(bench-node PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

  add_executable(bench-metrics metrics.cc)
  target_link_libraries(bench-metrics PRIVATE fake_kubelet)
  set_target_properties(bench-metrics PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

  add_executable(bench-claims claims.cc)
  target_link_libraries(bench-claims PRIVATE davit_agent)
  set_target_properties(bench-claims PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
endif()
