dependencies = [
  pagefile_dependencies,
  gpu_dependencies,
  dependency('threads'),
  dependency('yajl'),
  cc.find_library('m'),
]

# Each folder adds to these and to the dependencies.
sources = []
foreach folder : [
  'base', 'params', 'comm', 'backend', 'cpu', 'input', 'ingest', 'stream', 'view', 'model',
  'objective', 'metric', 'tree', 'sample', 'predict', 'train', 'api',
]
  subdir(folder)
endforeach

libraries = both_libraries(
  'pageboost', sources, pagefile_sources, gpu_sources,
  include_directories: private_headers,
  dependencies: dependencies,
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  link_depends: 'exports.map',
  # Released calls never break, so the soname stays whatever the version becomes.
  soversion: 0,
  version: meson.project_version(),
  install: true,
)

import('pkgconfig').generate(
  libraries,
  description: 'Gradient-boosted trees for data larger than GPU memory',
  # A C compiler does not add this when it links the static library.
  libraries_private: '-lstdc++',
)

pageboost = declare_dependency(link_with: libraries.get_static_lib(), include_directories: public_headers)
