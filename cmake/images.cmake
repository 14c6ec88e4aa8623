# What reading and writing images and support bundles take. OpenSSL gives only hashes, and libarchive only tar headers.
foreach(name archive z zstd lz4 crypto)
  find_library(IMAGE_LIBRARY_${name} lib${name}.a REQUIRED)
  target_link_libraries(davit PRIVATE ${IMAGE_LIBRARY_${name}})
  if(BUILD_TESTING)
    target_link_libraries(unit-tests PRIVATE ${IMAGE_LIBRARY_${name}})
  endif()
endforeach()
