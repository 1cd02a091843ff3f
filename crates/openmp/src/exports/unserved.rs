//! What LLVM's runtime exports and we do not serve. A program that names these still loads.

use anyhow::anyhow;

use crate::diagnostics::terminate;

macro_rules! unserved {
    ($($purpose:literal: $($name:ident),+;)+) => { $($(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> ! {
            refuse(stringify!($name), $purpose)
        }
    )+)+ };
}

fn refuse(name: &str, purpose: &str) -> ! {
    terminate(anyhow!(
        "{name} is for {purpose}, which this runtime does not serve; use that compiler's own"
    ))
}

unserved! {
    "record and replay": __tgt_activate_record_replay, __tgt_target_kernel_replay;
    "LLVM's own plugins": ompt_libomptarget_connect;
    "CUDA's launch syntax": __llvmPushCallConfiguration, __llvmPopCallConfiguration,
        llvmLaunchKernel;
    "an interop interface that clang 19 to 23 do not use": __tgt_interop_get, __tgt_interop_use60,
        __tgt_interop_release, ompx_interop_add_completion_callback;
    "regions from clang 14 and earlier": __tgt_target, __tgt_target_mapper, __tgt_target_nowait,
        __tgt_target_nowait_mapper, __tgt_target_teams, __tgt_target_teams_mapper,
        __tgt_target_teams_nowait, __tgt_target_teams_nowait_mapper, __kmpc_push_target_tripcount,
        __kmpc_push_target_tripcount_mapper;
}
