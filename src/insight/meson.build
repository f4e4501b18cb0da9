core_sources += files('explain.c', 'profile.c', 'report.c')
