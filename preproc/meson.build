jfpp_sources = files(
  'directives.c',
  'expand.c',
  'expression.c',
  'files.c',
  'host.c',
  'line_map.c',
  'macros.c',
  'parse.c',
  'report.c',
  'scan.c',
  'scope.c',
  'storage.c',
  'tensors.c',
)
jfpp_include = include_directories('.')

jfpp_installed = executable(
  'jfpp', 'main.c', jfpp_sources, install: not meson.is_subproject(), install_tag: 'bin',
)

# Expands templates during the build, so it is for the build machine even in a cross build.
jfpp_program = executable(
  'jfpp-build',
  'main.c',
  jfpp_sources,
  native: true,
  override_options: ['c_std=c11'],
)
