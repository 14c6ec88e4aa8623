# What `cmake --install` puts where. Each component is one package.

install(TARGETS davit davit-runtime davit-nvml COMPONENT davit)
install(TARGETS davit-sim COMPONENT davit-sim)
install(DIRECTORY ${SIM_PARTS} DESTINATION lib USE_SOURCE_PERMISSIONS COMPONENT davit-sim)

# A program acts by the name under which it is called. The build folder gets the links too.
function(add_names program component)
  foreach(name ${ARGN})
    file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    file(CREATE_LINK ${program} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} SYMBOLIC)
    install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} TYPE BIN COMPONENT ${component})
  endforeach()
endfunction()
add_names(davit-runtime davit davit-runtime.nvidia davit-runtime.cdi)
add_names(davit davit kubectl-davit)
add_names(davit davit-nvidia-compat nvidia-ctk)
add_names(davit-runtime davit-nvidia-compat
          nvidia-container-runtime nvidia-container-runtime.cdi nvidia-container-runtime.legacy
          nvidia-container-runtime-hook nvidia-container-toolkit nvidia-container-cli nvidia-cdi-hook)

# The program prints its own manual pages and completions, so a cross build needs an emulator for them.
function(add_manual program component)
  set(share ${CMAKE_BINARY_DIR}/share)
  set(files man/man1/${program}.1 bash-completion/completions/${program} zsh/site-functions/_${program}
            fish/vendor_completions.d/${program}.fish)
  set(flags --program=${program} --completion=bash --completion=zsh --completion=fish)
  foreach(file flag IN ZIP_LISTS files flags)
    cmake_path(GET file PARENT_PATH folder)
    file(MAKE_DIRECTORY ${share}/${folder})
    add_custom_command(OUTPUT ${share}/${file} DEPENDS davit
                       COMMAND davit manual --program=${program} ${flag} > ${share}/${file})
    install(FILES ${share}/${file} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} COMPONENT ${component})
  endforeach()
  list(TRANSFORM files PREPEND ${share}/)
  add_custom_target(${program}-manual ALL DEPENDS ${files})
endfunction()
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_manual(davit davit)
  add_manual(nvidia-ctk davit-nvidia-compat)
endif()
install(FILES packaging/davit-runtime.1 DESTINATION ${CMAKE_INSTALL_DATADIR}/man/man1 COMPONENT davit)

# A unit names the program by its whole path, which `--prefix` decides only at install time.
function(install_unit source destination)
  install(CODE "
    cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
    cmake_path(APPEND prefix \"${CMAKE_INSTALL_BINDIR}\" OUTPUT_VARIABLE BINDIR)
    set(unit \"\${prefix}/lib/systemd/system/${destination}\")
    configure_file(\"${CMAKE_SOURCE_DIR}/packaging/systemd/${source}\" \"\$ENV{DESTDIR}\${unit}\"
                   @ONLY NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${unit}\")" COMPONENT davit)
endfunction()
install_unit(davit-refresh.service.in davit-refresh.service)
install_unit(davit.conf.in nvidia-cdi-refresh.service.d/davit.conf)
install(FILES packaging/systemd/davit-refresh.path DESTINATION lib/systemd/system COMPONENT davit)
install(FILES packaging/udev/71-davit.rules DESTINATION lib/udev/rules.d COMPONENT davit)

# Shipped links enable the units, so that no way of installing needs `systemctl enable`.
foreach(unit davit-refresh.service davit-refresh.path)
  file(CREATE_LINK ../${unit} ${CMAKE_BINARY_DIR}/${unit} SYMBOLIC)
  install(FILES ${CMAKE_BINARY_DIR}/${unit} DESTINATION lib/systemd/system/multi-user.target.wants COMPONENT davit)
endforeach()
