//! Converts the times of a device's events to host time.
//!
//! Drivers give only the time between two events, as a 32-bit float, on a clock that drifts. So
//! an anchor event is paired with the host's clock, and renewed about once a second.

use std::sync::Arc;

use super::owned::{Driver, OwnedEvent, OwnedStream};
use crate::lockfree::sync::Mutex;
use crate::profiler::{self, ClockFactors, Kind, Record, now};

const MILLISECOND: u64 = 1_000_000;
/// Until the slope is known, 100 ppm of drift over this period is 2 us.
const FIRST_PERIOD: u64 = 20 * MILLISECOND;
const LONGEST_PERIOD: u64 = 1000 * MILLISECOND;
/// Over a shorter time, the jitter of two anchors would outweigh the drift.
const SHORTEST_BASELINE: u64 = 100 * MILLISECOND;
/// A slope further from 1 comes from a suspend or a reset, not from drift.
const MAX_DRIFT: f64 = 0.01;
/// The clock's stream may share a hardware queue with a long kernel. We do not wait for that.
const PATIENCE: u64 = 2 * MILLISECOND;
const READINGS: usize = 3;

/// One instant on both clocks.
#[derive(Clone, Copy)]
struct Instant {
    host_ns: u64,
    /// Since the first anchor.
    device_ns: f64,
}

impl Instant {
    fn slope_to(self, later: Self) -> Option<f64> {
        let span = later.host_ns.checked_sub(self.host_ns)?;
        let slope = span as f64 / (later.device_ns - self.device_ns);
        (span >= SHORTEST_BASELINE && (slope - 1.0).abs() < MAX_DRIFT).then_some(slope)
    }
}

pub struct Anchor {
    event: OwnedEvent,
    at: Instant,
    slope: f64,
}

#[derive(Default)]
struct State {
    anchor: Option<Arc<Anchor>>,
    /// The slope is measured from here.
    baseline: Option<Instant>,
    renew_at: u64,
    stream: Option<OwnedStream>,
}

pub struct DeviceClock {
    state: Mutex<State>,
    driver: Arc<Driver>,
    device: i32,
}

impl DeviceClock {
    pub fn new(driver: Arc<Driver>, device: i32) -> Self {
        let state = Mutex::default();
        Self {
            state,
            driver,
            device,
        }
    }

    /// The latest anchor, renewed first if it is due.
    pub fn anchor(&self) -> Option<Arc<Anchor>> {
        let mut state = self.state.lock();
        let renewed = (now() >= state.renew_at)
            .then(|| self.renew(&mut state))
            .flatten();
        let anchor = state.anchor.clone();
        drop(state);
        if let Some(clock) = renewed {
            let mut record = Record::new(Kind::Clock, self.device);
            record.clock = clock;
            profiler::publish(&record);
        }
        anchor
    }

    fn renew(&self, state: &mut State) -> Option<ClockFactors> {
        state.renew_at = now() + FIRST_PERIOD;
        if state.stream.is_none() {
            state.stream = OwnedStream::new(&self.driver).ok();
        }
        let stream = state.stream.as_ref()?;
        let readings = (0..READINGS).map_while(|_| self.read_both_clocks(stream));
        let (event, host_ns, _) = readings.min_by_key(|&(_, _, uncertainty)| uncertainty)?;
        let (device_ns, old_slope) = match &state.anchor {
            Some(old) => (old.at.device_ns + event.since(&old.event).ok()?, old.slope),
            None => (0.0, 1.0),
        };
        let at = Instant { host_ns, device_ns };
        let baseline = *state.baseline.get_or_insert(at);
        let (measured, span) = (
            baseline.slope_to(at),
            host_ns.saturating_sub(baseline.host_ns),
        );
        if measured.is_some() {
            state.renew_at = host_ns + span.min(LONGEST_PERIOD);
        }
        if span >= LONGEST_PERIOD {
            state.baseline = Some(at);
        }
        let slope = measured.unwrap_or(old_slope);
        state.anchor = Some(Arc::new(Anchor { event, at, slope }));
        let offset = host_ns as f64 - slope * device_ns;
        Some(ClockFactors { slope, offset })
    }

    /// An event, the host time at which it was reached, and how far off that may be.
    fn read_both_clocks(&self, stream: &OwnedStream) -> Option<(OwnedEvent, u64, u64)> {
        let event = OwnedEvent::new(&self.driver, true).ok()?;
        let before = now();
        stream.record(&event).ok()?;
        loop {
            let (is_reached, after) = (event.query().ok()?, now());
            if is_reached {
                return Some((event, before.midpoint(after), after - before));
            } else if after - before > PATIENCE {
                return None;
            }
        }
    }

    /// The host times of two finished events that were queued under the anchor `earlier`.
    pub fn host_times(
        &self,
        earlier: &Anchor,
        start: &OwnedEvent,
        end: &OwnedEvent,
    ) -> Option<(u64, u64)> {
        let later = self.anchor()?;
        let slope = earlier.at.slope_to(later.at).unwrap_or(later.slope);
        let (mut from, mut since) = (earlier, start.since(&earlier.event).ok()?);
        // The driver's float is the finer, the nearer the anchor.
        let between = later.at.device_ns - earlier.at.device_ns;
        if since > between / 2.0 && between > 0.0 {
            (from, since) = (&later, start.since(&later.event).ok()?);
        }
        let start_ns = from
            .at
            .host_ns
            .saturating_add_signed((since * slope) as i64);
        let duration = end.since(start).ok()? * slope;
        Some((start_ns, start_ns.saturating_add(duration as u64)))
    }
}
