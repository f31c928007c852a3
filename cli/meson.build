cli_sources = files(
  'arguments.c', 'evaluate.c', 'help.c', 'info.c', 'main.c', 'mpi.c', 'pack.c', 'paths.c',
  'patterns.c', 'progress.c', 'shards.c', 'train.c', 'util.c',
)
subdir('mpi')
subdir('sweep')
