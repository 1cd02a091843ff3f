//! What a profiler that comes late is told: the devices, their clocks, and the loaded modules.

use std::collections::BTreeMap;

use super::{ClockFactors, KeptRecord, Kind, Record};

/// The order of keys is the order of a replay: each device comes before all that is on it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Device,
    Clock,
    Module(usize),
}

#[derive(Default)]
pub struct History(BTreeMap<(i32, Topic), KeptRecord>);

impl History {
    pub fn note(&mut self, record: &Record) {
        if record.failure.is_some() {
            return;
        }
        let mut keep = |topic| {
            _ = self
                .0
                .insert((record.device, topic), KeptRecord::new(record))
        };
        match record.kind {
            Kind::DeviceInit => keep(Topic::Device),
            Kind::Clock => keep(Topic::Clock),
            Kind::Load => keep(Topic::Module(record.address)),
            Kind::Unload => {
                _ = self
                    .0
                    .remove(&(record.device, Topic::Module(record.address)))
            }
            Kind::DeviceDeinit => self.0.retain(|(device, _), _| *device != record.device),
            _ => {}
        }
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
