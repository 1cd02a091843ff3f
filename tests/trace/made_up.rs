//! Traces of made-up programs, in which each operation takes 10 us and follows the one before.

use serde_json::{Value, json};

use crate::{summary_of, version_1};

pub const MIB: u64 = 1 << 20;
/// The numbers of OpenMP constructs in a trace.
pub const TARGET: u32 = 1;
pub const ENTER_DATA: u32 = 2;
pub const UPDATE: u32 = 4;

pub struct Program {
    pub events: Vec<Value>,
    /// In microseconds.
    pub now: u64,
    /// These are added to the arguments of each operation.
    pub context: Value,
}

impl Program {
    pub fn new() -> Self {
        let mut process = version_1()["traceEvents"][0].take();
        process["pid"] = json!(1);
        Self {
            events: vec![process],
            now: 1000,
            context: json!({}),
        }
    }

    /// Returns the event, for a test to change.
    pub fn span(&mut self, category: &str, name: &str, mut args: Value) -> &mut Value {
        args["device"] = json!(0);
        for (key, value) in self.context.as_object().unwrap() {
            args[key] = value.clone();
        }
        self.events.push(
            json!({"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1,
            "ts": self.now, "dur": 10, "args": args}),
        );
        self.now += 10;
        self.events.last_mut().unwrap()
    }

    pub fn kernel(&mut self, name: &str) -> &mut Value {
        self.span("kernel", name, json!({"timing": "device"}))
    }

    fn copy(&mut self, direction: &str, to: u64, from: u64, bytes: u64, hash: u64) -> &mut Value {
        let args = json!({"timing": "device", "direction": direction, "bytes": bytes,
            "address": format!("{to:#x}"), "source": format!("{from:#x}"), "hash": format!("{hash:#x}")});
        self.span("transfer", "copy", args)
    }

    /// The addresses count in gigabytes.
    pub fn send(&mut self, host: u64, block: u64, bytes: u64, hash: u64) -> &mut Value {
        self.copy("to_device", block << 30, host << 30, bytes, hash)
    }

    pub fn fetch(&mut self, host: u64, block: u64, bytes: u64, hash: u64) -> &mut Value {
        self.copy("to_host", host << 30, block << 30, bytes, hash)
    }

    pub fn alloc(&mut self, host: u64, block: u64, bytes: u64) -> &mut Value {
        let (address, source) = (format!("{:#x}", block << 30), format!("{:#x}", host << 30));
        let args =
            json!({"address": address, "source": source, "bytes": bytes, "memory": "device"});
        self.span("alloc", "alloc", args)
    }

    pub fn free(&mut self, block: u64, bytes: u64) -> &mut Value {
        let args =
            json!({"address": format!("{:#x}", block << 30), "bytes": bytes, "memory": "device"});
        self.span("free", "free", args)
    }

    pub fn range(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        let (start, id) = (self.now, self.now);
        self.now += 1;
        let outer = self.context["range"].as_u64().unwrap_or(0);
        self.context["range"] = json!(id);
        body(self);
        self.context["range"] = json!(outer);
        self.events.push(
            json!({"ph": "X", "cat": "range", "name": name, "pid": 1, "tid": 1,
            "ts": start, "dur": self.now - start, "args": {"id": id, "range": outer}}),
        );
    }

    /// An OpenMP construct at a line of `f` in a.c.
    pub fn construct(&mut self, number: u32, line: u64, body: impl FnOnce(&mut Self)) {
        let place = json!({"file": "a.c", "function": "f", "line": line});
        let outer = std::mem::replace(&mut self.context, place);
        self.range("construct", body);
        self.events.last_mut().unwrap()["args"]["construct"] = json!(number);
        self.context = outer;
    }

    pub fn text(&self) -> String {
        let exit = json!({"ph": "i", "cat": "process", "name": "exit", "pid": 1, "ts": self.now});
        let events = Vec::from_iter(self.events.iter().chain([&exit]));
        json!({"otherData": version_1()["otherData"], "traceEvents": events}).to_string()
    }

    pub fn summary(&self) -> Value {
        summary_of(self.text())
    }
}

/// A program that does `step` so many times.
pub fn looping(steps: u64, step: impl Fn(&mut Program, u64)) -> Program {
    let mut program = Program::new();
    (0..steps).for_each(|number| step(&mut program, number));
    program
}

/// These keys of each row of a table.
pub fn columns(table: &Value, keys: &str) -> Value {
    let row = |row: &Value| Value::from_iter(keys.split(' ').map(|key| row[key].clone()));
    table.as_array().unwrap().iter().map(row).collect()
}
