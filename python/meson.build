python = import('python').find_installation(pure: false)
package_directory = python.get_install_dir() / 'jitfuse'

install_subdir(
  'jitfuse',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__'],
)

custom_target(
  output: '_elementwise.py',
  command: [ops_generator, 'python', elementwise_table, '@OUTPUT@'],
  install: true,
  install_dir: package_directory,
  install_tag: 'python-runtime',
)

shared_module(
  'jitfuse',
  'capsules.c',
  'devices.c',
  'host.c',
  'loans.c',
  'plans.c',
  'watches.c',
  op_lists,
  include_directories: internal_include,
  link_whole: jitfuse_core,
  dependencies: core_deps,
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: package_directory,
  install_tag: 'python-runtime',
)
