test(
  'math',
  executable(
    'test_math',
    'evaluate.c', 'functions.c', 'samples.c', 'test_math.c',
    include_directories: tests_include,
    dependencies: [jitfuse_dep, cc.find_library('m')],
  ),
  env: {'JITFUSE_CACHE': 'off'},
  timeout: 180,
)
