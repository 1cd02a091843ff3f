/* Target regions, and the data operations and kernels within them. Each goes to the client's
 * callbacks, to our profilers, and to the client's trace. */

#pragma once

#include "ompt_abi.h"

on_target_emi_t on_target;
on_data_op_emi_t on_data_op;
on_submit_emi_t on_submit;
