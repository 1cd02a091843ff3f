/* Compiles only if our declarations of the tool interface agree with omp-tools.h. */

// ON: stock 19 22
// RUN: "clang-$compiler" -fsyntax-only -isystem "$(openmp_headers "$compiler")" "$0"

#include "../../../crates/observer/ompt_abi.h"

#include <omp-tools.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define SAME_FIELD(ours, theirs)                                                                   \
  SAME(offsetof(trace_record_t, ours), offsetof(ompt_record_ompt_t, theirs));                      \
  SAME(sizeof((trace_record_t){0}.ours), sizeof((ompt_record_ompt_t){0}.theirs))

SAME(EVENT_TARGET, ompt_callback_target);
SAME(EVENT_DATA_OP, ompt_callback_target_data_op);
SAME(EVENT_SUBMIT, ompt_callback_target_submit);
SAME(EVENT_DEVICE_INITIALIZE, ompt_callback_device_initialize);
SAME(EVENT_DEVICE_FINALIZE, ompt_callback_device_finalize);
SAME(EVENT_DEVICE_LOAD, ompt_callback_device_load);
SAME(EVENT_TARGET_EMI, ompt_callback_target_emi);
SAME(EVENT_DATA_OP_EMI, ompt_callback_target_data_op_emi);
SAME(EVENT_SUBMIT_EMI, ompt_callback_target_submit_emi);
SAME(SET_ERROR, ompt_set_error);
SAME(SET_NEVER, ompt_set_never);
SAME(SET_ALWAYS, ompt_set_always);
SAME(SCOPE_BEGIN, ompt_scope_begin);
SAME(SCOPE_END, ompt_scope_end);
SAME(SCOPE_BEGIN_END, ompt_scope_beginend);
SAME(RECORD_OMPT, ompt_record_ompt);
SAME(RECORD_INVALID, ompt_record_invalid);
SAME(DATA_ALLOC, ompt_target_data_alloc);
SAME(DATA_TO_DEVICE, ompt_target_data_transfer_to_device);
SAME(DATA_FROM_DEVICE, ompt_target_data_transfer_from_device);
SAME(DATA_DELETE, ompt_target_data_delete);
SAME(DATA_ALLOC + DATA_ASYNC, ompt_target_data_alloc_async);

SAME(sizeof(tool_t), sizeof(ompt_start_tool_result_t));
/* A tool may copy a whole record, so ours must not end sooner. */
SAME(sizeof(trace_record_t), sizeof(ompt_record_ompt_t));

SAME_FIELD(event, type);
SAME_FIELD(time, time);
SAME_FIELD(thread, thread_id);
SAME_FIELD(region_id, target_id);
SAME_FIELD(target.kind, record.target.kind);
SAME_FIELD(target.endpoint, record.target.endpoint);
SAME_FIELD(target.device, record.target.device_num);
SAME_FIELD(target.task_id, record.target.task_id);
SAME_FIELD(target.region_id, record.target.target_id);
SAME_FIELD(target.call_site, record.target.codeptr_ra);
SAME_FIELD(data_op.id, record.target_data_op.host_op_id);
SAME_FIELD(data_op.type, record.target_data_op.optype);
SAME_FIELD(data_op.from, record.target_data_op.src_addr);
SAME_FIELD(data_op.from_device, record.target_data_op.src_device_num);
SAME_FIELD(data_op.to, record.target_data_op.dest_addr);
SAME_FIELD(data_op.to_device, record.target_data_op.dest_device_num);
SAME_FIELD(data_op.size, record.target_data_op.bytes);
SAME_FIELD(data_op.end_time, record.target_data_op.end_time);
SAME_FIELD(data_op.call_site, record.target_data_op.codeptr_ra);
SAME_FIELD(kernel.id, record.target_kernel.host_op_id);
SAME_FIELD(kernel.requested_teams, record.target_kernel.requested_num_teams);
SAME_FIELD(kernel.granted_teams, record.target_kernel.granted_num_teams);
SAME_FIELD(kernel.end_time, record.target_kernel.end_time);
