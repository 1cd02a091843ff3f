//! Called by the code that the compiler makes of device constructs.
//!
//! For `nowait` and `depend` the compiler makes a task, and calls us from within it.

use std::ptr::null;

use offload_support::span::{Span, array};

use super::{FAILURE, SUCCESS};
use crate::compiler::{Arrays, Clauses, Component, Components, KernelArguments, MapType, Mapper};
use crate::construct::{Construct, Kind, Suspended};
use crate::diagnostics::terminate;
use crate::label::{Ident, Label, Text};
use crate::libomp::{self, Dependence};

/// On `FAILURE` the program runs the region's host version.
#[unsafe(no_mangle)]
extern "C" fn from___tgt_target_kernel(
    caller: usize,
    ident: Option<&Ident>,
    device: i64,
    teams: i32,
    kernel: usize,
    arguments: &KernelArguments,
) -> i32 {
    const NO_TEAMS_CONSTRUCT: i32 = -1;
    let mut construct = Construct {
        kind: Kind::Target,
        is_nowait: false,
        caller,
        label: Label::of(ident),
        device,
    };
    let (region, clauses) = match arguments.read(kernel, teams != NO_TEAMS_CONSTRUCT) {
        Ok(read) => read,
        Err(error) => terminate(error.context(construct.to_string())),
    };
    (construct.is_nowait, construct.label) = (
        arguments.is_nowait(),
        construct.label.named(clauses.name(0)),
    );
    match construct.run_region(&region, &clauses) {
        true => SUCCESS,
        false => FAILURE,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_kernel_nowait(
    ident: Option<&Ident>,
    device: i64,
    teams: i32,
    _threads: i32,
    kernel: usize,
    arguments: &KernelArguments,
    count: u32,
    dependences: *const Dependence,
) -> i32 {
    // SAFETY: the list has that many dependences.
    libomp::wait_for(unsafe { array(dependences, count as usize) });
    from___tgt_target_kernel(0, ident, device, teams, kernel, arguments)
}

/// Defines the entry points of a data construct. Those for `nowait` also get lists of dependences,
/// which are empty. The short ones are from before mappers, and are still called by hand.
macro_rules! data_construct {
    ($kind:expr, $blocking:ident, $nowait:ident, $short:ident, $short_nowait:ident) => {
        data_construct!(@full $kind, false, $blocking);
        data_construct!(@full $kind, true, $nowait);
        data_construct!(@short $short, $blocking);
        data_construct!(@short $short_nowait, $blocking);
    };
    (@full $kind:expr, $is_nowait:literal, $name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            caller: usize,
            ident: Option<&Ident>,
            device: i64,
            count: u32,
            bases: *mut usize,
            starts: *const usize,
            sizes: *const usize,
            types: *const MapType,
            names: *const Text,
            mappers: *const Option<Mapper>,
        ) {
            let arrays = Arrays { bases, starts, sizes, types, names, mappers };
            // SAFETY: the arrays are the compiler's.
            let clauses = unsafe { Clauses::new(count, &arrays) };
            let (kind, is_nowait) = ($kind, $is_nowait);
            let label = Label::of(ident).named(clauses.name(0));
            Construct { kind, is_nowait, label, caller, device }.move_data(&clauses);
        }
    };
    (@short $name:ident, $full:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            device: i64,
            count: u32,
            bases: *mut usize,
            starts: *const usize,
            sizes: *const usize,
            types: *const MapType,
        ) {
            // SAFETY: the arrays are the caller's.
            unsafe { $full(0, None, device, count, bases, starts, sizes, types, null(), null()) }
        }
    };
}

data_construct!(
    Kind::EnterData,
    from___tgt_target_data_begin_mapper,
    from___tgt_target_data_begin_nowait_mapper,
    __tgt_target_data_begin,
    __tgt_target_data_begin_nowait
);
data_construct!(
    Kind::ExitData,
    from___tgt_target_data_end_mapper,
    from___tgt_target_data_end_nowait_mapper,
    __tgt_target_data_end,
    __tgt_target_data_end_nowait
);
data_construct!(
    Kind::Update,
    from___tgt_target_data_update_mapper,
    from___tgt_target_data_update_nowait_mapper,
    __tgt_target_data_update,
    __tgt_target_data_update_nowait
);

/// libomp polls a task whose work outlasts its call, until its handle is null.
#[unsafe(no_mangle)]
extern "C" fn __tgt_target_nowait_query(handle: &mut Option<Box<Suspended>>) {
    *handle = handle.take().and_then(Suspended::resume);
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_mapper_num_components(components: &Components) -> usize {
    components.count
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_push_mapper_component(
    components: &mut Components,
    base: usize,
    start: usize,
    size: usize,
    map_type: MapType,
    name: Text,
) {
    components.push(Component {
        base,
        data: Span::new(start, size),
        map_type,
        name,
    });
}
