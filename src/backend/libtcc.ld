/* Gathers libtcc's zero-initialised globals between two symbols, so enclosure.c can reset them. */
SECTIONS {
    .bss : {
        libtcc_globals_start = .;
        *(.bss .bss.* COMMON)
        libtcc_globals_end = .;
    }
}
