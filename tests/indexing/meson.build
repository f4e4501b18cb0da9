test(
  'indexing',
  executable(
    'test_indexing',
    'test_indexing.c',
    include_directories: tests_include,
    dependencies: jitfuse_dep,
  ),
  suite: 'indexing',
  env: core_environment,
)
