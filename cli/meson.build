cli_sources = files('arguments.c', 'commands.c', 'help.c', 'info.c', 'main.c', 'progress.c')
