pagefile_sources = files(
  'categories.c', 'cells.c', 'content.c', 'join.c', 'metadata.c', 'pagefile.c', 'parts.c',
  'reader.c', 'recode.c', 'schema.c', 'shards.c', 'writer.c',
)
pagefile_dependencies = [dependency('liburing'), dependency('liblz4'), dependency('libxxhash')]
