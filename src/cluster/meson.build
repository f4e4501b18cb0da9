core_sources += files('collectives.c', 'exchange.c', 'library.c', 'order.c', 'ranks.c')
