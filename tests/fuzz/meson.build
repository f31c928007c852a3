if get_option('fuzz') or check.found()
  executable(
    'pageboost-fuzz',
    files('fuzz.c', 'models.c', 'pagefile.c', 'tables.c'),
    get_option('fuzz') ? [] : files('replay.c'),
    include_directories: private_headers,
    dependencies: pageboost,
    link_args: get_option('fuzz') ? '-fsanitize=fuzzer' : [],
  )
endif
