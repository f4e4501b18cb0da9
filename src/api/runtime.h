#ifndef JF_API_RUNTIME_H
#define JF_API_RUNTIME_H

/* To be called, with the graph's lock, before the first array is made. */
void runtime_note_use(void);

#endif
