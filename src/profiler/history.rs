//! What a profiler that comes late is told: the devices, their numbers in OpenMP and their clocks,
//! the loaded modules, and the names of streams.

use std::collections::BTreeMap;

use super::{ClockFactors, KeptRecord, Kind, Record};

/// The order of keys is the order of a replay: each device comes before all that is on it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Device,
    OpenmpNumber(u64),
    Clock,
    Module(usize),
    Stream(u64),
}

#[derive(Default)]
pub struct History(BTreeMap<(i32, Topic), KeptRecord>);

impl History {
    pub fn note(&mut self, record: &Record) {
        if record.failure.is_some() {
            return;
        }
        let (topic, stays) = match record.kind {
            Kind::DeviceInit => (Topic::Device, true),
            Kind::OpenmpDevice => (Topic::OpenmpNumber(record.size), true),
            Kind::Clock => (Topic::Clock, true),
            Kind::Load | Kind::Unload => (Topic::Module(record.address), record.kind == Kind::Load),
            Kind::StreamName => (Topic::Stream(record.stream), !record.name.is_empty()),
            Kind::DeviceDeinit => return self.0.retain(|(device, _), _| *device != record.device),
            _ => return,
        };
        match stays {
            true => self
                .0
                .insert((record.device, topic), KeptRecord::new(record)),
            false => self.0.remove(&(record.device, topic)),
        };
    }

    pub fn replay(&self) -> Vec<KeptRecord> {
        let mut records: Vec<KeptRecord> = self.0.values().cloned().collect();
        for record in &mut records {
            record.fields.is_replayed = true;
        }
        records
    }

    pub fn clock(&self, device: i32) -> Option<ClockFactors> {
        (self.0.get(&(device, Topic::Clock))).map(|record| record.fields.clock)
    }
}
