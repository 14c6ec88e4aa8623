# davit-probe runs inside any image, so it needs only an old libc.
file(GLOB sources CONFIGURE_DEPENDS probe/*.cc cmd/davit-probe/*.cc)
add_executable(davit-probe ${sources})
target_include_directories(davit-probe PRIVATE .)
target_compile_definitions(davit-probe PRIVATE DAVIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(davit-probe PRIVATE ${CMAKE_DL_LIBS})
link_to_old_libc(davit-probe)
install(TARGETS davit-probe COMPONENT davit)
