# nvcc runs as a plain command, not as a Meson language. That way the C++ compiler does the linking,
# and the CUDA runtime really is static: one binary starts with or without a driver.

offered = run_command(nvcc, '--list-gpu-arch', check: true).stdout().split()
architectures = []
foreach architecture : get_option('gpu_architectures')
  if 'compute_' + architecture in offered
    architectures += architecture
  endif
endforeach
if architectures.length() == 0
  error('this nvcc builds for none of gpu_architectures; it offers ' + ' '.join(offered))
endif

nvcc_args = [
  '-std=c++17', '-O3', '-lineinfo', '--fmad=false',
  '-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra',
  '-I' + meson.project_source_root() / 'include',
  '-I' + meson.project_source_root() / 'lib',
]
if get_option('werror')
  nvcc_args += ['-Werror=all-warnings', '-Xcompiler=-Werror']
endif
foreach architecture : architectures
  nvcc_args += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
endforeach
nvcc_args += '-gencode=arch=compute_@0@,code=compute_@0@'.format(architectures[-1])

gpu_sources = []
foreach name : ['device', 'histogram', 'partition', 'predict', 'rows', 'sample', 'splits']
  gpu_sources += custom_target(
    name + '.cu',
    input: name + '.cu',
    output: name + '.o',
    depfile: name + '.d',
    command: [nvcc, nvcc_args, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
endforeach

toolkit = import('fs').parent(run_command('realpath', nvcc.full_path(), check: true).stdout().strip()) / '..'
gpu_dependencies = [
  cc.find_library('cudart_static', dirs: [toolkit / 'lib64', toolkit / 'lib'], static: true),
  cc.find_library('dl'),
  cc.find_library('rt'),
]
summary('CUDA', 'sm_' + ', sm_'.join(architectures))
