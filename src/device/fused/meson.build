core_sources += files('key.c', 'launch.c', 'loops.c', 'narrow.c', 'passes.c', 'scatter.c', 'structs.c', 'teams.c', 'trials.c')
