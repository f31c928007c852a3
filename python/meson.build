# The wheel holds what is tagged python-runtime. With no extension module, it suits every Python.
python.install_sources('_pageboost_program.py')
install_subdir(
  'pageboost',
  install_dir: python.get_install_dir(),
  exclude_directories: ['__pycache__', 'dask/__pycache__', 'xgboost/__pycache__'],
  install_tag: 'python-runtime',
)

# A wheel has no symbolic links, so the library goes in under the name that the program asks for.
wheel_library = custom_target(
  'wheel-library',
  input: libraries.get_shared_lib(),
  output: 'libpageboost.so.0',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: get_option('libdir'),
  install_tag: 'python-runtime',
)

# Linked dynamically, so that the wheel has the GPU's code once.
wheel_program = executable(
  'pageboost', cli_sources,
  c_args: cli_arguments,
  include_directories: public_headers,
  implicit_include_directories: false,
  dependencies: [dependency('dl'), dependency('libxxhash'), cc.find_library('m')],
  link_with: libraries.get_shared_lib(),
  install: true,
  install_dir: get_option('libdir'),
  install_rpath: '$ORIGIN',
  install_tag: 'python-runtime',
)

# Each compiler says where it finds the header-only and static libraries that are compiled in.
headers = {'fast_float/fast_float.h': [meson.get_compiler('cpp').cmd_array(), '-x', 'c++']}
if nvcc.found()
  foreach header : ['cub/block/block_scan.cuh', 'nvtx3/nvToolsExt.h']
    headers += {header: [nvcc, host_compiler, '-std=c++17', '-x', 'cu']}
  endforeach
  # The compiler looks in each -B folder and then in its own, as the search for the library did.
  search = ['-B' + toolkit / 'lib64', '-B' + toolkit / 'lib', '-print-file-name=libcudart_static.a']
  bundled_files += run_command(cc.cmd_array(), search, check: true).stdout().strip()
endif
foreach header, compiler : headers
  foreach path : run_command(compiler, '-M', '-include', header, '/dev/null', check: true).stdout().split()
    if path.endswith('/' + header) and path not in bundled_files
      bundled_files += path
    endif
  endforeach
endforeach

notices = custom_target(
  'notices',
  input: ['notices.py', libraries.get_shared_lib()],
  output: 'THIRD_PARTY_NOTICES.txt',
  command: [
    python, '@INPUT0@', '@OUTPUT@', '@INPUT1@', bundled_files,
    get_option('require_notices') ? ['--required'] : [],
  ],
  install: true,
  install_dir: python.get_install_dir() / 'pageboost',
  install_tag: 'python-runtime',
)

alias_target('wheel', wheel_library, wheel_program, modules, notices)
