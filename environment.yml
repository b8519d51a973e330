# conda-forge's packages for building qcast, which take no root and no apt.
name: qcast
channels: [conda-forge, nodefaults]
dependencies:
  - c-compiler
  - cxx-compiler
  - ccache
  - cmake
  - ninja
  - pkg-config
  - cli11
  - eigen
  - flatbuffers
  - gtest
  - libabseil
  - libdeflate
  - libexif
  - libhwy
  - libiconv
  - libjpeg-turbo
  - libpng
  - libsentencepiece
  - libsndfile
  - libutf8proc
  - libwebp-base
  - libzip
  - nlohmann_json
  - onednn=*=omp_* # qcast limits its threads through OpenMP.
  - pcre2
  - soxr
  - xxhash
  - zimg
  - zlib
