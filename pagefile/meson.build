pagefile_sources = files(
  'categories.c', 'cells.c', 'metadata.c', 'pagefile.c', 'reader.c', 'schema.c', 'serialize.c',
  'shards.c', 'validate.c', 'writer.c',
)
pagefile_dependencies = [dependency('liburing'), dependency('liblz4'), dependency('libxxhash')]
