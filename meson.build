project(
  'pageboost', 'c', 'cpp',
  version: '0.2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'cpp_std=c++17', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')

# A fused multiply-add rounds once where the GPU's twin rounds twice, and would change the model.
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', language: ['c', 'cpp'])
# These change no result, and let loops with comparisons and roots run in vectors.
add_project_arguments('-fno-math-errno', '-fno-trapping-math', language: 'c')
# Callbacks and back-end operations have fixed signatures, so unused parameters are normal.
add_project_arguments(
  '-DPGB_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wvla', '-Wmissing-prototypes', '-Wno-unused-parameter',
  language: 'c',
)

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: ['c', 'cpp'])
endif

# Where the Parquet and MPI modules are installed. A wheel has all its compiled files in one folder.
if get_option('python')
  python = import('python').find_installation(pure: true)
  module_folder = get_option('libdir')
  module_tag = 'python-runtime'
else
  module_folder = get_option('libdir') / 'pageboost'
  module_tag = 'runtime'
endif
# They are built with shared_library: meson-python would take a shared_module for Python's.
modules = []
# Other people's libraries that are copied or linked statically. A wheel carries their notices.
bundled_files = []

subdir('include')
private_headers = include_directories('.', 'include', 'lib')

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if nvcc.found()
  subdir('cuda')
else
  gpu_sources = files('lib/backend/no_cuda.c')
  gpu_dependencies = []
  summary('CUDA', 'no: this build is CPU-only')
endif

subdir('pagefile')
subdir('lib')
subdir('cli')
# Declared here so that it lands in the build folder itself. It sees the public header only.
program = executable(
  'pageboost', cli_sources,
  c_args: cli_arguments,
  dependencies: pageboost,
  # Where --mpi finds its module. The older kind of path also serves a sanitizer's dlopen.
  build_rpath: '$ORIGIN/cli/mpi',
  install_rpath: '$ORIGIN/../@0@:@1@'.format(module_folder, get_option('prefix') / module_folder),
  link_args: '-Wl,--disable-new-dtags',
  implicit_include_directories: false,
  install: true,
)
if meson.can_run_host_binaries()
  custom_target(
    output: 'pageboost.1',
    command: [program, 'help', 'manual'],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
    install_tag: 'man',
  )
endif
subdir('examples')
if get_option('python')
  subdir('python')
endif
subdir('tests')
subdir('bench')
