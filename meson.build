project(
  'jitfuse',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'],
)

cc = meson.get_compiler('c')
project_args = ['-D_GNU_SOURCE', '-DJITFUSE_VERSION="@0@"'.format(meson.project_version())]
add_project_arguments(project_args, language: 'c')
add_languages('c', native: true)
add_project_arguments(project_args, language: 'c', native: true)

sleef_dep = dependency('sleef', not_found_message: 'On Debian and Ubuntu, install libsleef-dev.')
sqlite_dep = dependency('sqlite3', not_found_message: 'On Debian and Ubuntu, install libsqlite3-dev.')
xxhash_dep = dependency(
  'libxxhash',
  not_found_message: 'On Debian and Ubuntu, install libxxhash-dev.',
).partial_dependency(compile_args: true, includes: true)

public_include = include_directories('src/include')
src_include = include_directories('src')
base_sources = files('src/base/arena.c', 'src/base/device_id.c', 'src/base/error.c')
subdir('src/codegen')
codegen_sources = user_sources + files(
  'src/codegen/key.c', 'src/codegen/source.c', 'src/codegen/templates.c',
)

subdir('preproc')
subdir('ops')
subdir('cache')
internal_include = [public_include, src_include, ops_include, jfpp_include, store_include]
subdir('src')

install_data(
  'LICENSE', 'LICENSE.libtcc', 'NOTICE',
  install_dir: get_option('datadir') / 'doc/jitfuse',
  install_tag: 'runtime',
)

if get_option('python')
  subdir('python')
endif
if get_option('examples') and not meson.is_subproject()
  subdir('bench')
  subdir('examples')
endif
if get_option('tests') and not meson.is_subproject()
  subdir('tests')
endif
