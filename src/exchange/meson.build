core_sources += files(
  'dlpack.c',
  'load.c',
  'npy.c',
  'read_file.c',
  'safetensors.c',
  'safetensors_header.c',
  'save.c',
  'write_file.c',
)
