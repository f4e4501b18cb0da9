# It reaches inside to see which path ran, and stands before dlopen to hide the libraries.
test(
  'products',
  executable(
    'test_products',
    'test_products.c',
    include_directories: tests_include,
    dependencies: core_internal_dep,
    link_args: '-Wl,--wrap=dlopen',
  ),
  env: core_environment,
  suite: 'products',
  timeout: 120,
)
