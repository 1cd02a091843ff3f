/* Shared by the libomptarget plugin and the OMPT tool. */

#pragma once

/* The documentation that OMPT tools get with a device of the plugin. By it, liboffload_ompt.so
 * knows that profilers hear of the device's work already. */
#define OFFLOAD_OMPT_MARKER "This device runs on liboffload."

/* The same from our own runtime, which also makes the ranges and has its own device tracing. */
#define OFFLOAD_OMPT_RUNTIME_MARKER "offload: this runtime reports its own regions"
