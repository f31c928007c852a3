mpi = dependency('mpi', language: 'c', include_type: 'system', required: get_option('mpi'))
summary('MPI', mpi.found() ? 'yes' : 'no: this build refuses --mpi')

mpi_module_name = 'mpi-' + meson.project_version()
cli_arguments = ['-DMPI_MODULE="@0@"'.format(mpi.found() ? mpi_module_name + '.so' : '')]
if mpi.found()
  modules += shared_library(
    mpi_module_name, 'module.c',
    name_prefix: '',
    include_directories: public_headers,
    dependencies: mpi,
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_dir: module_folder,
    install_tag: module_tag,
  )
endif
