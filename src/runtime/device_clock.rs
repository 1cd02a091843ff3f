//! Converts the times of a device's events to host time.
//!
//! Drivers give only the time between two events, as a 32-bit float, on a clock that drifts. So
//! an anchor event is paired with the host's clock, and renewed about once a second.

use std::sync::Arc;

use super::driver::{Driver, OwnedEvent, OwnedStream};
use crate::profiler::{self, ClockFactors, Kind, Record, now};
use crate::sync::Mutex;

const MILLISECOND: u64 = 1_000_000;
/// Until the slope is known, 100 ppm of drift over this period is 2 us.
const FIRST_PERIOD: u64 = 20 * MILLISECOND;
const LONGEST_PERIOD: u64 = 1000 * MILLISECOND;
/// Over a shorter time, the jitter of two anchors would outweigh the drift.
const SHORTEST_BASELINE: u64 = 100 * MILLISECOND;
/// A slope further from 1 comes from a suspend or a reset, not from drift.
const MAX_DRIFT: f64 = 0.01;
/// The clock's stream may share a hardware queue with a long kernel. We do not wait for that.
const READING_TIMEOUT: u64 = 2 * MILLISECOND;
const READINGS: usize = 3;

/// One instant on both clocks.
#[derive(Clone, Copy)]
struct Instant {
    host_ns: u64,
    /// Since the first anchor.
    device_ns: f64,
    /// How far `host_ns` may be off.
    uncertainty_ns: u64,
}

/// An operation's time on the host's clock.
#[derive(Clone, Copy)]
pub struct Span {
    pub length: u64,
    /// Its start and how far that may be off, if there is an anchor to tell by.
    pub place: Option<(u64, u64)>,
}

impl Instant {
    /// Only so much drift is believed as the two readings' errors cannot account for, so that a
    /// poor anchor never stretches a duration.
    fn slope_to(self, later: Self) -> Option<f64> {
        let span = later.host_ns.checked_sub(self.host_ns)?;
        let drift = span as f64 / (later.device_ns - self.device_ns) - 1.0;
        let doubt = (self.uncertainty_ns + later.uncertainty_ns) as f64 / span as f64;
        let slope = 1.0 + (drift.abs() - doubt).max(0.0).copysign(drift);
        (span >= SHORTEST_BASELINE && drift.abs() < MAX_DRIFT).then_some(slope)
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
    renew_at: u64,
    /// The thread that is renewing the anchor has taken it, so that it needs no lock.
    tools: Option<Tools>,
}

#[derive(Default)]
struct Tools {
    stream: Option<OwnedStream>,
    /// The slope is measured from here.
    baseline: Option<Instant>,
}

pub struct DeviceClock {
    state: Mutex<State>,
    driver: Arc<Driver>,
    device: i32,
}

impl DeviceClock {
    pub fn new(driver: Arc<Driver>, device: i32) -> Self {
        let state = Mutex::new(State {
            tools: Some(Tools::default()),
            ..State::default()
        });
        Self {
            state,
            driver,
            device,
        }
    }

    /// The latest anchor, renewed first if it is due.
    pub fn anchor(&self) -> Option<Arc<Anchor>> {
        let (now, mut state) = (now(), self.state.lock());
        let (old, is_due) = (state.anchor.clone(), now >= state.renew_at);
        let Some(mut tools) = state.tools.take_if(|_| is_due) else {
            return old;
        };
        drop(state);
        let renewed = self.renew(&mut tools, old.as_deref());
        let (anchor, period) = renewed.clone().unzip();
        let (anchor, renew_at) = (anchor.or(old.clone()), now + period.unwrap_or(FIRST_PERIOD));
        *self.state.lock() = State {
            anchor: anchor.clone(),
            renew_at,
            tools: Some(tools),
        };
        if let Some((anchor, _)) = renewed {
            let (mut record, Anchor { at, slope, .. }) =
                (Record::new(Kind::Clock, self.device), &*anchor);
            record.clock = ClockFactors {
                slope: *slope,
                offset: at.host_ns as f64 - slope * at.device_ns,
            };
            profiler::publish(&record);
        }
        anchor
    }

    /// A new anchor, and how long it holds.
    fn renew(&self, tools: &mut Tools, old: Option<&Anchor>) -> Option<(Arc<Anchor>, u64)> {
        if tools.stream.is_none() {
            tools.stream = OwnedStream::new(&self.driver).ok();
        }
        let stream = tools.stream.as_ref()?;
        let readings = (0..READINGS).map_while(|_| self.read_both_clocks(stream));
        let (event, host_ns, uncertainty_ns) =
            readings.min_by_key(|&(_, _, uncertainty)| uncertainty)?;
        let (device_ns, old_slope) = match old {
            Some(old) => (old.at.device_ns + event.since(&old.event).ok()?, old.slope),
            None => (0.0, 1.0),
        };
        let at = Instant {
            host_ns,
            device_ns,
            uncertainty_ns,
        };
        let baseline = *tools.baseline.get_or_insert(at);
        let (measured, span) = (
            baseline.slope_to(at),
            host_ns.saturating_sub(baseline.host_ns),
        );
        if span >= LONGEST_PERIOD {
            tools.baseline = Some(at);
        }
        let period = measured.map_or(FIRST_PERIOD, |_| span.min(LONGEST_PERIOD));
        let slope = measured.unwrap_or(old_slope);
        Some((Arc::new(Anchor { event, at, slope }), period))
    }

    /// An event, the host time at which it was reached, and how far off that may be.
    fn read_both_clocks(&self, stream: &OwnedStream) -> Option<(OwnedEvent, u64, u64)> {
        let event = OwnedEvent::new(&self.driver, true).ok()?;
        let before = now();
        stream.record(&event).ok()?;
        loop {
            let (is_reached, after) = (event.query().ok()?, now());
            if is_reached {
                return Some((event, before.midpoint(after), (after - before).div_ceil(2)));
            } else if after - before > READING_TIMEOUT {
                return None;
            }
        }
    }

    /// The span between two finished events that were queued under the anchor `earlier`.
    pub fn span_between(
        &self,
        earlier: Option<&Anchor>,
        start: &OwnedEvent,
        end: &OwnedEvent,
    ) -> Option<Span> {
        let length = end.since(start).ok()?;
        Some(self.span(earlier, length, |anchor| start.since(anchor).ok()))
    }

    /// The span of the operation before such an event, by its own timestamps.
    pub fn span_of_last(&self, earlier: Option<&Anchor>, event: &OwnedEvent) -> Option<Span> {
        let (start, end) = event.timestamps().ok()?;
        let since = |anchor: &OwnedEvent| {
            Some(start.wrapping_sub(anchor.timestamps().ok()?.1) as i64 as f64)
        };
        Some(self.span(earlier, end.saturating_sub(start) as f64, since))
    }

    /// `since` gives the device's nanoseconds from an anchor's event to the start.
    fn span(
        &self,
        earlier: Option<&Anchor>,
        length: f64,
        since: impl Fn(&OwnedEvent) -> Option<f64>,
    ) -> Span {
        let Some(later) = self.anchor() else {
            let (length, place) = (length as u64, None);
            return Span { length, place };
        };
        let earlier = earlier.unwrap_or(&later);
        let slope = earlier.at.slope_to(later.at).unwrap_or(later.slope);
        let place = || {
            let (mut from, mut offset) = (earlier, since(&earlier.event)?);
            // The driver's float is the finer, the nearer the anchor.
            let between = later.at.device_ns - earlier.at.device_ns;
            if offset > between / 2.0 && between > 0.0 {
                (from, offset) = (&later, since(&later.event)?);
            }
            let start = (from.at.host_ns).saturating_add_signed((offset * slope) as i64);
            Some((start, from.at.uncertainty_ns))
        };
        Span {
            length: (length * slope).round() as u64,
            place: place(),
        }
    }
}
