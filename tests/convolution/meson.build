test(
  'convolution',
  executable(
    'test_convolution',
    'test_convolution.c',
    include_directories: tests_include,
    dependencies: jitfuse_dep,
  ),
  env: core_environment,
  suite: 'convolution',
  timeout: 120,
)
