core_sources += files('picks.c', 'scan.c', 'sort.c', 'workspace.c')
