dependencies = [
  pagefile_dependencies,
  gpu_dependencies,
  dependency('threads'),
  dependency('yajl'),
  cc.find_library('csv', has_headers: 'csv.h'),
  cc.find_library('m'),
]

# Each folder adds to these and to the dependencies.
sources = []
foreach folder : [
  'api', 'backend', 'base', 'binning', 'cpu', 'doctor', 'goal', 'input', 'model',
  'params', 'predict', 'score', 'stream', 'synth', 'train',
]
  subdir(folder)
endforeach

libraries = both_libraries(
  'pageboost', sources, pagefile_sources, gpu_sources,
  include_directories: private_headers,
  dependencies: dependencies,
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--exclude-libs,ALL',
)

pageboost = declare_dependency(link_with: libraries.get_static_lib(), include_directories: public_headers)
