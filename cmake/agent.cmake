# davit-node, which is built where gRPC is installed. It is static, so one file serves a bare image and any host.

find_program(GRPC_PLUGIN grpc_cpp_plugin)
find_program(PROTOC protoc)
find_library(GRPC_LIBRARY libgrpc++_unsecure.a)
find_library(SSL_LIBRARY libssl.a)
if(NOT (GRPC_PLUGIN AND PROTOC AND GRPC_LIBRARY AND SSL_LIBRARY))
  message(STATUS "davit-node is left out: it needs gRPC, protobuf and OpenSSL as static libraries")
  return()
endif()

set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
set(wire_sources)
file(GLOB protos CONFIGURE_DEPENDS kubelet/*.proto)
foreach(proto ${protos})
  cmake_path(GET proto STEM name)
  set(outputs ${generated}/${name}.pb.cc ${generated}/${name}.grpc.pb.cc)
  add_custom_command(OUTPUT ${outputs} DEPENDS ${proto}
                     COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR}/kubelet --cpp_out=${generated}
                             --grpc_out=${generated} --plugin=protoc-gen-grpc=${GRPC_PLUGIN} ${proto})
  list(APPEND wire_sources ${outputs})
endforeach()
add_library(davit_wire STATIC ${wire_sources})
set_target_properties(davit_wire PROPERTIES UNITY_BUILD ON)
target_compile_options(davit_wire PRIVATE -Os -w)
target_compile_definitions(davit_wire PUBLIC GRPC_USE_PROTO_LITE)
target_include_directories(davit_wire SYSTEM PUBLIC ${generated})
# Debian's pkg-config files and CMake packages do not describe a static link.
get_filename_component(library_folder ${GRPC_LIBRARY} DIRECTORY)
file(GLOB abseil ${library_folder}/libabsl_*.a)
list(FILTER abseil EXCLUDE REGEX "flags|test")
target_link_libraries(davit_wire PUBLIC -Wl,--start-group ${GRPC_LIBRARY} grpc_unsecure gpr upb address_sorting re2 cares
                      z protobuf-lite ${abseil} -Wl,--end-group)

file(GLOB sources CONFIGURE_DEPENDS */*.cc agent/*/*.cc)
list(FILTER sources INCLUDE REGEX "${agent_only}")
set(tests ${sources})
list(FILTER sources EXCLUDE REGEX "_test\\.cc$|/fake_")
add_library(davit_agent STATIC ${sources})
target_link_libraries(davit_agent PUBLIC davit_core davit_wire ssl crypto)
target_precompile_headers(davit_agent PRIVATE base/pch.h)
compile_by_folder(davit_agent)

add_executable(davit-node cmd/davit-node/main.cc)
target_link_libraries(davit-node PRIVATE davit_agent)
link_statically(davit-node)
# glibc warns of any static program that looks up names; main() keeps it to the resolvers that are built in. The
# warning is left, as ld's --no-warnings also lets undefined symbols pass.
install(TARGETS davit-node COMPONENT davit-node)
install(FILES ${CMAKE_SOURCE_DIR}/packaging/systemd/davit-node.service DESTINATION lib/systemd/system COMPONENT davit-node)

if(BUILD_TESTING)
  add_library(fake_kubelet STATIC kubelet/fake_kubelet.cc kubelet/fake_node.cc)
  target_link_libraries(fake_kubelet PUBLIC davit_agent)
  target_compile_options(fake_kubelet PRIVATE -O0)
  add_library(fake_api_server STATIC k8s/fake_api_server.cc k8s/fake_object_store.cc)
  target_link_libraries(fake_api_server PUBLIC davit_agent)
  target_compile_options(fake_api_server PRIVATE -O0)
  compile_by_folder(fake_api_server)
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  target_sources(unit-tests PRIVATE ${tests})
  target_link_libraries(unit-tests PRIVATE fake_kubelet fake_api_server)
endif()

include(${CMAKE_SOURCE_DIR}/cmake/controller.cmake OPTIONAL)
