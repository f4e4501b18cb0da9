/* Ordering against other libraries' CUDA streams, as DLPack needs. jitfuse works in the device's
 * primary context, so its pointers are valid for the CUDA runtime, and the other way round. */
#ifndef JF_DEVICE_CUDA_STREAMS_H
#define JF_DEVICE_CUDA_STREAMS_H

#include "base/device_id.h"

/* The stream that kernels run on. A producer that is given it makes it wait for the data. */
jf_status cuda_work_stream(device_id device, intptr_t *stream);

/* Waits for every library's work on the card, as the driver's own free does. */
void cuda_await_all_streams(device_id device);

#endif
