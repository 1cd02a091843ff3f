//! Host time: nanoseconds of `CLOCK_MONOTONIC`.

/// The present time. On one thread it never goes back.
#[inline]
pub fn now() -> u64 {
    #[cfg(target_arch = "x86_64")]
    return counter::now();
    #[cfg(not(target_arch = "x86_64"))]
    system_now()
}

fn system_now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Reads the processor's time-stamp counter, at half the cost of the system clock, and goes back
/// to that clock each millisecond. The two stay within about 100 ns.
#[cfg(target_arch = "x86_64")]
mod counter {
    use std::cell::Cell;

    use once_cell::race::OnceBool;

    use super::system_now;
    use crate::process::uncancellable;
    use crate::settings;

    const ANCHOR_PERIOD_NS: u64 = 1_000_000;
    /// A longer gap between anchors may hold a suspend, which would spoil the rate.
    const MAX_RATE_SPAN_NS: u64 = 100 * ANCHOR_PERIOD_NS;
    /// A reading of both clocks that took longer than this was interrupted.
    const MAX_READING_TICKS: u64 = 1000;

    struct Anchor {
        ticks: Cell<u64>,
        ns: Cell<u64>,
        /// Nanoseconds per tick, times 2^32.
        rate: Cell<u64>,
        /// For how many ticks the anchor holds: 0 until the rate is known.
        span: Cell<u64>,
        latest: Cell<u64>,
    }

    thread_local! {
        static ANCHOR: Anchor = const {
            Anchor {
                ticks: Cell::new(0),
                ns: Cell::new(0),
                rate: Cell::new(0),
                span: Cell::new(0),
                latest: Cell::new(0),
            }
        };
    }

    #[inline(always)]
    fn ticks() -> u64 {
        // SAFETY: every x86-64 processor has the instruction.
        unsafe { std::arch::x86_64::_rdtsc() }
    }

    #[inline]
    pub fn now() -> u64 {
        ANCHOR.with(|anchor| {
            let span = anchor.span.get();
            let since = (span != 0).then(|| ticks().wrapping_sub(anchor.ticks.get()));
            let ns = match since {
                Some(since) if since < span => {
                    anchor.ns.get() + ((since * anchor.rate.get()) >> 32)
                }
                _ => renew(anchor),
            };
            anchor.latest.set(ns.max(anchor.latest.get()));
            anchor.latest.get()
        })
    }

    #[inline(never)]
    fn renew(anchor: &Anchor) -> u64 {
        if !is_usable() {
            return system_now();
        }
        let (before, ns, after) = (ticks(), system_now(), ticks());
        let passed_ns = ns.saturating_sub(anchor.ns.get());
        if after.wrapping_sub(before) > MAX_READING_TICKS || passed_ns < ANCHOR_PERIOD_NS {
            return ns;
        }
        let middle = before.midpoint(after);
        let passed_ticks = middle.saturating_sub(anchor.ticks.get());
        if passed_ns <= MAX_RATE_SPAN_NS && passed_ticks != 0 {
            anchor.rate.set((passed_ns << 32) / passed_ticks);
            let span = passed_ticks.saturating_mul(ANCHOR_PERIOD_NS) / passed_ns;
            anchor.span.set(span);
        }
        anchor.ticks.set(middle);
        anchor.ns.set(ns);
        ns
    }

    /// The kernel uses the counter only where it is steady and agrees between processors.
    fn is_usable() -> bool {
        const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
        static IS_USABLE: OnceBool = OnceBool::new();
        IS_USABLE.get_or_init(|| {
            settings::switch(c"OFFLOAD_SYSTEM_CLOCK") != Some(true)
                && uncancellable(|| std::fs::read(SOURCE)).is_ok_and(|name| name == b"tsc\n")
        })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn time_follows_the_system_clock_and_never_goes_back() {
        const SLACK_NS: u64 = 5_000;
        let (start, mut last) = (system_now(), 0);
        while system_now() < start + 30_000_000 {
            let (before, ours, after) = (system_now(), now(), system_now());
            assert!((before - SLACK_NS..after + SLACK_NS).contains(&ours));
            assert!(ours >= last);
            last = ours;
        }
    }
}
