# The wheel holds what is tagged python-runtime. With no extension module, it suits every Python.
python = import('python').find_installation(pure: true)
python.install_sources('_pageboost_program.py')
install_subdir(
  'pageboost',
  install_dir: python.get_install_dir(),
  exclude_directories: ['__pycache__', 'xgboost/__pycache__'],
  install_tag: 'python-runtime',
)

# A wheel has no symbolic links, so the library goes in under the name that the program asks for.
custom_target(
  'wheel-library',
  input: libraries.get_shared_lib(),
  output: 'libpageboost.so.0',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: get_option('libdir'),
  install_tag: 'python-runtime',
)

# Linked dynamically, so that the wheel has the GPU's code once.
executable(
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
