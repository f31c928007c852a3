# nvcc runs as a plain command, not as a Meson language. That way the C++ compiler does the linking,
# and the CUDA runtime really is static: one binary starts with or without a driver.

# nvcc takes only some versions of each C++ compiler, and says so in pages of errors.
cpp = meson.get_compiler('cpp')
host_compiler = []
foreach word : cpp.cmd_array()
  if host_compiler.length() == 0 and not word.endswith('ccache')
    host_compiler = ['-ccbin', word]
  endif
endforeach
trial = run_command(nvcc, host_compiler, '-std=c++17', '-x', 'cu', '-c', '/dev/null', '-o', '/dev/null', check: false)
release = run_command(nvcc, '--version', check: true).stdout().split('release ')[-1].split(',')[0]
if release.version_compare('< 12')
  error('nvcc @0@ is too old, so put CUDA Toolkit 12 or later first on the PATH, or pass -Dcuda=disabled.'.format(release))
elif trial.returncode() != 0
  error('nvcc @0@ does not work with @1@ @2@, so set CXX to a compiler that this CUDA Toolkit supports, or pass -Dcuda=disabled.'.format(
    release, cpp.get_id(), cpp.version(),
  ))
endif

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

nvcc_args = host_compiler + [
  '-std=c++17', '-O3', '-lineinfo', '--fmad=false',
  '-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra',
  '-DPGB_GPU_ARCHITECTURES="sm_@0@"'.format(' sm_'.join(architectures)),
  '-I' + meson.project_source_root() / 'include',
  '-I' + meson.project_source_root() / 'lib',
]
if get_option('werror')
  nvcc_args += ['-Werror=all-warnings', '-Xcompiler=-Werror']
endif
foreach architecture : architectures
  nvcc_args += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
endforeach
# The driver compiles PTX for a GPU that has no code here, or for any under CUDA_FORCE_PTX_JIT=1.
# The last architecture's suits later GPUs best, and the first one's runs on all those between.
foreach architecture : architectures
  if architecture in [architectures[0], architectures[-1]]
    nvcc_args += '-gencode=arch=compute_@0@,code=compute_@0@'.format(architecture)
  endif
endforeach

gpu_sources = []
foreach name : [
  'binning', 'compact', 'convert', 'device', 'graph', 'histogram', 'level', 'objective',
  'partition', 'predict', 'refit', 'rows', 'sample', 'sketch', 'slices', 'sparse_histogram',
  'splits', 'unpack', 'vector_splits',
]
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
summary('CUDA', release + ', for sm_' + ', sm_'.join(architectures))
