//! Allocations, copies, kernels and mapped items.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::abi::*;
use super::devices::{self, Device};
use super::regions::Region;
use super::trace::Started;
use crate::annotation::{ASSOCIATE_MARK, DISASSOCIATE_MARK, MAP_MARKS};
use crate::offload::Direction;
use crate::offload::profiler::{ALLOC, COPY_PEER, FREE, KERNEL, Record, TRANSFER};
use crate::runtime;

pub struct Operation {
    device: Device,
    region: Arc<Region>,
    /// Boxed, so that the tool sees one address at both ends.
    id: Box<Data>,
    traced: Option<Started>,
}

impl Operation {
    /// The callbacks of a GPU's work end at once, since they are about queuing it. Its trace record
    /// waits for the device's times.
    pub fn begin(tool: &Functions, device: Device, record: &Record) -> Self {
        let mut own = Self::new(device, record);
        own.call(tool, record, Endpoint::Begin);
        if own.is_queued(record) {
            own.call(tool, record, Endpoint::End);
        }
        let event = if record.kind == KERNEL {
            EVENT_SUBMIT
        } else {
            EVENT_DATA_OP
        };
        own.traced = device.trace.start(event, own.region.id());
        own
    }

    pub fn end(mut self, tool: &Functions, record: &Record) {
        if let Some(started) = self.traced.take() {
            started.finish(record.start_ns, self.details(record));
        }
        if !self.is_queued(record) {
            self.call(tool, record, Endpoint::End);
        }
    }

    fn new(device: Device, record: &Record) -> Self {
        let (region, id) = (Region::around(record), Box::new(Data::new(super::new_id())));
        Self {
            device,
            region,
            id,
            traced: None,
        }
    }

    fn is_queued(&self, record: &Record) -> bool {
        self.device.is_gpu && matches!(record.kind, KERNEL | TRANSFER)
    }

    /// A plain callback comes once: at the beginning, or for an allocation when its address is known.
    fn call(&self, tool: &Functions, record: &Record, endpoint: Endpoint) {
        let (region, teams) = (&*self.region, self.region.requested_teams);
        let is_plain = endpoint
            != if record.kind == ALLOC {
                Endpoint::Begin
            } else {
                Endpoint::End
            };
        if record.kind == KERNEL {
            match (tool.submit_emi, tool.submit) {
                (Some(emi), _) => emi(endpoint, &region.data, &self.id, teams),
                (_, Some(plain)) if is_plain => plain(region.id(), self.id.load(Relaxed), teams),
                _ => {}
            }
            return;
        }
        let DataOpRecord {
            id,
            op_type,
            from,
            from_device,
            to,
            to_device,
            size,
            code,
            ..
        } = self.data_op(record);
        match (tool.data_op_emi, tool.data_op) {
            (Some(emi), _) => emi(
                endpoint,
                region.target_task,
                &region.data,
                &self.id,
                op_type,
                from,
                from_device,
                to,
                to_device,
                size,
                code,
            ),
            (_, Some(plain)) if is_plain => plain(
                region.id(),
                id,
                op_type,
                from,
                from_device,
                to,
                to_device,
                size,
                code,
            ),
            _ => {}
        }
    }

    fn details(&self, record: &Record) -> Details {
        if record.kind != KERNEL {
            return Details {
                data_op: self.data_op(record),
            };
        }
        // On the host it is libomp that makes the teams.
        let granted_teams = if self.device.is_gpu {
            record.grid[0]
        } else {
            0
        };
        let kernel = KernelRecord {
            id: self.id.load(Relaxed),
            requested_teams: self.region.requested_teams,
            granted_teams,
            end_time: record.end_ns,
        };
        Details { kernel }
    }

    fn data_op(&self, record: &Record) -> DataOpRecord {
        const TO_HOST: u32 = Direction::ToHost as u32;
        const ON_DEVICE: u32 = Direction::OnDevice as u32;
        let (own, host) = (self.device.number, runtime::initial_device());
        let peer = || devices::find(record.peer_device).map_or(host, |peer| peer.number);
        let (op_type, from_device, to_device) = match (record.kind, record.direction) {
            (ALLOC, _) => (DataOpType::Alloc, host, own),
            (FREE, _) => (DataOpType::Delete, own, host),
            (TRANSFER, TO_HOST) => (DataOpType::FromDevice, own, host),
            (TRANSFER, ON_DEVICE) => (DataOpType::ToDevice, own, own),
            (TRANSFER, COPY_PEER) => (DataOpType::ToDevice, peer(), own),
            (TRANSFER, _) => (DataOpType::ToDevice, host, own),
            _ if record.name() == ASSOCIATE_MARK => (DataOpType::Associate, host, own),
            _ => (DataOpType::Disassociate, host, own),
        };
        let (from, to) = match op_type {
            DataOpType::Delete => (record.address as usize, 0),
            _ => (record.source as usize, record.address as usize),
        };
        DataOpRecord {
            id: self.id.load(Relaxed),
            op_type,
            from,
            from_device,
            to,
            to_device,
            size: record.size as usize,
            end_time: record.end_ns,
            code: record.code(),
        }
    }
}

pub fn tell_mark(tool: &Functions, record: &Record) {
    let name = record.name();
    if let Some(index) = MAP_MARKS.iter().position(|&mark| mark == name) {
        tell_map(tool, record, index);
    } else if [ASSOCIATE_MARK, DISASSOCIATE_MARK].contains(&name)
        && let Some(device) = devices::find(record.device)
    {
        Operation::new(device, record).call(tool, record, Endpoint::BeginEnd);
    }
}

/// Each item has a callback of its own, which the specification allows.
fn tell_map(tool: &Functions, record: &Record, index: usize) {
    const FLAGS: [u32; MAP_MARKS.len() / 2] = [0x4, 0x1, 0x2, 0x3, 0x8, 0x10];
    const IMPLICIT: u32 = 0x20;
    let flags = FLAGS[index % FLAGS.len()] | if index < FLAGS.len() { 0 } else { IMPLICIT };
    let (host, device, size, code) = (
        record.source as usize,
        record.address as usize,
        record.size as usize,
        record.code(),
    );
    match (tool.map_emi, tool.map) {
        (Some(emi), _) => emi(
            &Region::around(record).data,
            1,
            &host,
            &device,
            &size,
            &flags,
            code,
        ),
        (_, Some(plain)) => plain(
            Region::around(record).id(),
            1,
            &host,
            &device,
            &size,
            &flags,
            code,
        ),
        _ => {}
    }
}
