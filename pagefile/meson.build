pagefile_sources = files(
  'block.c', 'categories.c', 'cells.c', 'chunks.c', 'codes.c', 'directory.c', 'encoder.c', 'features.c', 'kept.c',
  'label_sums.c', 'loader.c', 'metadata.c', 'pagefile.c', 'reader.c', 'recode.c', 'schema.c', 'serialize.c',
  'shards.c', 'transpose.c', 'validate.c', 'version_1.c', 'view.c', 'writer.c',
)
pagefile_dependencies = [dependency('liburing'), dependency('liblz4'), dependency('libxxhash')]
