cli_sources = files(
  'arguments.c', 'commands.c', 'help.c', 'info.c', 'main.c', 'manual.c', 'pack.c', 'paths.c',
  'progress.c', 'sets.c', 'signals.c', 'team.c', 'text.c', 'train.c', 'verify.c',
)
subdir('mpi')
subdir('sweep')
