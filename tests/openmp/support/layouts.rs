//! Prints C that compiles only if the headers agree with our declarations in Rust.

#![allow(dead_code)]

#[path = "../../../crates/ompt/src/abi.rs"]
mod abi;
#[path = "../../../crates/observer/src/shims.rs"]
mod shims;

use abi::*;
use shims::*;

fn same(ours: usize, theirs: &str) {
    println!("_Static_assert({theirs} == {ours}, \"{theirs}\");");
}

fn size_of_field<Whole, Field>(_: fn(&Whole) -> &Field) -> usize {
    size_of::<Field>()
}

macro_rules! numbers {
    ($($ours:expr => $theirs:ident),+) => { $(same($ours as usize, stringify!($theirs));)+ };
}

macro_rules! layout {
    ($ours:ty => $theirs:ident: $($field:ident => $member:ident),+) => {
        let theirs = stringify!($theirs);
        same(size_of::<$ours>(), &format!("sizeof({theirs})"));
        $(
            let member = stringify!($member);
            same(std::mem::offset_of!($ours, $field), &format!("offsetof({theirs}, {member})"));
            let size = size_of_field(|own: &$ours| &own.$field);
            same(size, &format!("sizeof((({theirs} *)0)->{member})"));
        )+
    };
}

fn main() {
    numbers! {
        TARGET => ompt_callback_target, TARGET + EMI => ompt_callback_target_emi,
        DATA_OP => ompt_callback_target_data_op, DATA_OP + EMI => ompt_callback_target_data_op_emi,
        SUBMIT => ompt_callback_target_submit, SUBMIT + EMI => ompt_callback_target_submit_emi,
        MAP => ompt_callback_target_map, MAP_EMI => ompt_callback_target_map_emi,
        DEVICE_INITIALIZE => ompt_callback_device_initialize,
        DEVICE_FINALIZE => ompt_callback_device_finalize,
        DEVICE_LOAD => ompt_callback_device_load, DEVICE_UNLOAD => ompt_callback_device_unload,
        SET_ERROR => ompt_set_error, SET_NEVER => ompt_set_never, SET_ALWAYS => ompt_set_always,
        RECORD_OMPT => ompt_record_ompt, RECORD_INVALID => ompt_record_invalid,
        BEGIN => ompt_scope_begin, END => ompt_scope_end, BEGIN_END => ompt_scope_beginend,
        ALLOC => ompt_target_data_alloc, DELETE => ompt_target_data_delete,
        TO_DEVICE => ompt_target_data_transfer_to_device,
        FROM_DEVICE => ompt_target_data_transfer_from_device,
        ASSOCIATE => ompt_target_data_associate, DISASSOCIATE => ompt_target_data_disassociate,
        ALLOC + ASYNC => ompt_target_data_alloc_async,
        MAP_TO => ompt_target_map_flag_to, MAP_FROM => ompt_target_map_flag_from,
        MAP_ALLOC => ompt_target_map_flag_alloc, MAP_RELEASE => ompt_target_map_flag_release,
        MAP_DELETE => ompt_target_map_flag_delete, MAP_IMPLICIT => ompt_target_map_flag_implicit
    }
    for kind in ["", "_enter_data", "_exit_data", "_update"] {
        let ours = kind.strip_prefix('_').unwrap_or("target").to_uppercase();
        same(0, &format!("ompt_target{kind} - OFFLOAD_CONSTRUCT_{ours}"));
        let nowait = format!("OFFLOAD_CONSTRUCT_{ours} - OFFLOAD_CONSTRUCT_NOWAIT");
        same(0, &format!("ompt_target{kind}_nowait - {nowait}"));
    }

    layout! { Tool => ompt_start_tool_result_t:
        initialize => initialize, finalize => finalize, data => tool_data
    }
    layout! { TraceRecord => ompt_record_ompt_t:
        event => type, time => time, thread => thread_id, region_id => target_id, details => record
    }
    layout! { Target => ompt_record_target_t:
        kind => kind, endpoint => endpoint, device => device_num, task_id => task_id,
        region_id => target_id, code => codeptr_ra
    }
    layout! { DataOp => ompt_record_target_data_op_t:
        id => host_op_id, kind => optype, from => src_addr, from_device => src_device_num,
        to => dest_addr, to_device => dest_device_num, size => bytes, end_time => end_time,
        code => codeptr_ra
    }
    layout! { Kernel => ompt_record_target_kernel_t:
        id => host_op_id, requested_teams => requested_num_teams,
        granted_teams => granted_num_teams, end_time => end_time
    }
    layout! { Call => construct_t:
        code => call_site, place => place, kernel => kernel, count => count, starts => starts,
        sizes => sizes, names => names, is_nowait => is_nowait
    }
    layout! { CudaWork => cuda_work_t:
        stream => stream, grid => grid, block => block, size => size, queue => queue,
        arguments => arguments, result => result, is_queued => is_queued
    }
    layout! { CudaHooks => cuda_hooks_t:
        on_work => on_work, on_idle => on_idle, on_destroy => on_destroy
    }
}
