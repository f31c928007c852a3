sources += files('decode_queue.c', 'load.c', 'parquet.c', 'row_groups.c')
dependencies += dependency('dl')

module_name = 'parquet-' + meson.project_version()

oldest_arrow = '>= 23'
arrow = dependency('', required: false)
arrow_folder = ''
if get_option('python')
  # A system's Arrow would bring dozens of other libraries into a wheel.
  arrow_python = python
elif get_option('parquet').allowed()
  arrow = dependency(
    'parquet',
    version: oldest_arrow,
    method: 'pkg-config',
    include_type: 'system',
    required: false,
  )
  arrow_folder = arrow.get_variable(pkgconfig: 'libdir', default_value: '')
  arrow_python = find_program(
    meson.project_source_root() / get_option('arrow_python'),
    required: false,
  )
endif

# Apache's wheel has Arrow's libraries and headers. The libraries are installed with the module,
# because their interface changes with each release, so no other PyArrow could stand in for them.
if get_option('parquet').allowed() and not arrow.found() and arrow_python.found()
  found = run_command(arrow_python, files('find_pyarrow.py'), check: false)
  lines = found.stdout().strip().split('\n')
  if found.returncode() == 0 and lines[0].version_compare(oldest_arrow)
    arrow_folder = lines[1]
    arrow_libraries = [arrow_folder / lines[2], arrow_folder / lines[3]]
    arrow = declare_dependency(
      compile_args: ['-isystem', arrow_folder / 'include'],
      # Given whole paths, Meson would leave their folder in the installed module's search path.
      link_args: ['-L' + arrow_folder, '-l:' + lines[2], '-l:' + lines[3]],
    )
    # They are copied first, because meson-python rewrites a library's search path in place.
    foreach path : arrow_libraries
      modules += custom_target(
        input: path,
        output: '@PLAINNAME@',
        command: ['cp', '@INPUT@', '@OUTPUT@'],
        install: true,
        install_dir: module_folder,
        install_tag: module_tag,
      )
    endforeach
    bundled_files += arrow_libraries
  endif
endif

get_option('parquet').require(
  arrow.found(),
  error_message: 'install pyarrow @0@ in @1@, or pass -Dparquet=disabled'.format(
    oldest_arrow,
    get_option('python') ? 'this Python' : 'the Python that -Darrow_python names, or Arrow for C++',
  ),
)
summary('Parquet', arrow.found() ? 'yes' : 'no: this build refuses Parquet files')

if arrow.found()
  search_path = arrow.type_name() == 'internal' ? '$ORIGIN' : arrow_folder
  modules += shared_library(
    module_name, 'module.cpp', 'writer.cpp',
    name_prefix: '',
    include_directories: private_headers,
    implicit_include_directories: false,
    dependencies: arrow,
    # It only passes calls on, and Arrow's headers are slow to optimise.
    override_options: ['cpp_std=c++20', 'optimization=0', 'debug=false', 'b_sanitize=none'],
    gnu_symbol_visibility: 'hidden',
    build_rpath: search_path,
    install: true,
    install_dir: module_folder,
    install_tag: module_tag,
    install_rpath: search_path,
  )
endif

places = configuration_data()
places.set10('PGB_HAS_PARQUET', arrow.found())
places.set_quoted('PGB_PARQUET_MODULE', module_name + '.so')
places.set_quoted('PGB_LIBDIR', get_option('libdir'))
places.set_quoted('PGB_FULL_LIBDIR', get_option('prefix') / get_option('libdir'))
configure_file(output: 'places.h', configuration: places)
