use std::ffi::{CStr, c_int, c_void};
use std::ptr;
use std::time::Duration;

use super::boundary::{Out, OutStruct, guard, is_null};
use crate::abi::{self, *};
use crate::error::error;
use crate::pool::{Allocator, PoolHandle, Sizes};
use crate::{Error, Result};

struct Callbacks(offload_pool_config_t);

// The header says that the callbacks run on any thread.
unsafe impl Send for Callbacks {}
unsafe impl Sync for Callbacks {}

impl Callbacks {
    /// The error for a callback's `code`, with the owner's own words after `what`.
    fn failure(&self, code: c_int, what: std::fmt::Arguments) -> Error {
        let describe = self.0.describe;
        let text = describe.map(|describe| unsafe { describe(self.0.user, code) });
        match text.filter(|text| !text.is_null()) {
            Some(text) => {
                let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
                error!(Callback, "the pool's {what}: {text}")
            }
            None => error!(Callback, "the pool's {what}"),
        }
    }
}

impl Allocator for Callbacks {
    fn create(&self) -> Result<usize> {
        let create = self.0.create.ok_or_else(|| is_null("config->create"))?;
        let mut resource = ptr::null_mut();
        match unsafe { create(self.0.user, &mut resource) } {
            0 => Ok(resource as usize),
            code => Err(self.failure(code, format_args!("create returned {code}"))),
        }
    }

    fn destroy(&self, resource: usize) -> Result<()> {
        let destroy = self.0.destroy;
        match destroy.map(|destroy| unsafe { destroy(self.0.user, resource as *mut c_void) }) {
            None | Some(0) => Ok(()),
            Some(code) => Err(self.failure(
                code,
                format_args!("destroy returned {code} for {resource:#x}"),
            )),
        }
    }
}

/// Makes a pool and its first resources. The caller ends it with `pool_destroy`.
///
/// Errors: CALLBACK if `initial_size` is not 0 and no resource could be made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pool_create(
    config: *const offload_pool_config_t,
    pool: *mut offload_pool_t,
) -> offload_status_t {
    guard(|| {
        let (config, out) = unsafe { (abi::read(config, "config")?, Out::new(pool, "pool")?) };
        config.create.ok_or_else(|| is_null("config->create"))?;
        let sizes = Sizes {
            initial: config.initial_size,
            max: (config.max_size != 0).then_some(config.max_size),
        };
        out.set(PoolHandle::new(Callbacks(config), sizes)?.into())
    })
}

/// Takes a resource, which is the caller's until `pool_release`. When one is free, this takes no
/// lock, system call or allocation. An empty pool doubles, and keeps whatever it could make.
///
/// Errors: EXHAUSTED if `max_size` are out; CALLBACK if nothing could be made; DUPLICATE if
/// `create` gave a value that the pool holds. The caller may try again after each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pool_acquire(
    pool: offload_pool_t,
    resource: *mut *mut c_void,
) -> offload_status_t {
    // Apart, so that the fast path saves no registers for it.
    #[inline(never)]
    unsafe extern "C" fn pinned(pool: offload_pool_t, out: *mut *mut c_void) -> offload_status_t {
        let pool = PoolHandle::from(pool);
        guard(|| unsafe { Out::new(out, "resource") }?.set(pool.acquire_pinned()? as _))
    }
    if !resource.is_null()
        && let Some(taken) = PoolHandle::from(pool).acquire_fast()
    {
        unsafe { resource.write(taken as _) };
        return OFFLOAD_OK;
    }
    unsafe { pinned(pool, resource) }
}

/// As `pool_acquire`, but if `max_size` are out it waits for a release: up to `timeout_ns`, or
/// with `OFFLOAD_WAIT_FOREVER` until the pool is destroyed. The timeout also ends a wait for
/// another thread's `create`.
///
/// Errors: TIMEOUT, CALLBACK, DUPLICATE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pool_acquire_wait(
    pool: offload_pool_t,
    timeout_ns: u64,
    resource: *mut *mut c_void,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { Out::new(resource, "resource") }?;
        let timeout =
            (timeout_ns != OFFLOAD_WAIT_FOREVER).then(|| Duration::from_nanos(timeout_ns));
        out.set(PoolHandle::from(pool).acquire_wait(timeout)? as _)
    })
}

/// As `pool_acquire`, for `count` resources: the caller gets all of them or none. Each goes back
/// with a `pool_release` of its own. While the call runs, others may find some of them out.
///
/// Errors: those of `pool_acquire`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pool_acquire_many(
    pool: offload_pool_t,
    count: usize,
    resources: *mut *mut c_void,
) -> offload_status_t {
    guard(|| {
        if resources.is_null() && count != 0 {
            return Err(is_null("resources"));
        }
        PoolHandle::from(pool).acquire_many(count, |index, resource| unsafe {
            resources.add(index).write(resource as _);
        })
    })
}

/// Gives a resource back, from any thread.
///
/// Errors: NOT_HELD for a second release or another pool's resource; nothing changes.
#[unsafe(no_mangle)]
pub extern "C" fn pool_release(pool: offload_pool_t, resource: *mut c_void) -> offload_status_t {
    #[inline(never)]
    extern "C" fn pinned(pool: offload_pool_t, resource: usize) -> offload_status_t {
        guard(|| PoolHandle::from(pool).release_pinned(resource))
    }
    match PoolHandle::from(pool).release_fast(resource as usize) {
        true => OFFLOAD_OK,
        false => pinned(pool, resource as usize),
    }
}

/// Destroys free resources until at most `keep` free ones are left.
///
/// Errors: CALLBACK if a `destroy` failed; the resources have left the pool all the same.
#[unsafe(no_mangle)]
pub extern "C" fn pool_trim(pool: offload_pool_t, keep: usize) -> offload_status_t {
    guard(|| PoolHandle::from(pool).trim(keep))
}

/// Reads a pool's counters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pool_stats(
    pool: offload_pool_t,
    stats: *mut offload_pool_stats_t,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { OutStruct::new(stats, "stats") }?;
        let stats = PoolHandle::from(pool).stats()?;
        out.set(offload_pool_stats_t {
            size: stats.size,
            in_use: stats.in_use,
            acquires: stats.acquires,
            created: stats.created,
            destroyed: stats.destroyed,
            create_failures: stats.create_failures,
            ..abi::blank()
        })
    })
}

/// Destroys the pool and each of its resources exactly once, those still out included. Calls that
/// come later, race with it or are waiting get INVALID_HANDLE. When it returns, no other thread
/// is in the pool's callbacks.
///
/// Errors: CALLBACK if a `destroy` failed, after all have run; INVALID_ARGUMENT for a device's
/// pool, which goes with its device.
#[unsafe(no_mangle)]
pub extern "C" fn pool_destroy(pool: offload_pool_t) -> offload_status_t {
    guard(|| PoolHandle::from(pool).destroy())
}
