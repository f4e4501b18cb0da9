executable(
  'overhead',
  'overhead.c',
  dependencies: jitfuse_dep,
  override_options: ['optimization=3'],
)
