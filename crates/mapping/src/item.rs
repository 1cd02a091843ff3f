//! What a construct asks of the data environment.

use std::fmt;

use offload_support::span::Span;

/// Says where an item comes from. It is displayed as the item's name.
pub trait Label: Copy + Default + Send + fmt::Display {
    /// The place of the item's construct, if that is known.
    fn place(&self) -> Option<String>;
}

bitflags::bitflags! {
    /// A map type with its modifiers. With no bit it is `alloc`, or `release`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MapKind: u16 {
        const TO = 1 << 0;
        const FROM = 1 << 1;
        const ALWAYS = 1 << 2;
        const DELETE = 1 << 3;
        /// The program is told the device address, as by `use_device_ptr`.
        const EXPOSE = 1 << 6;
        /// No clause names the item, so any mapped part of it will do.
        const IMPLICIT = 1 << 9;
        const CLOSE = 1 << 10;
        const PRESENT = 1 << 12;
        /// `ompx_hold`, whose references `exit data` cannot take away.
        const HOLD = 1 << 13;
        /// If the item is not mapped, its value is null and not its host address.
        const NULLIFY = 1 << 15;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Makes or references a mapping, and copies as its kind says.
    Map,
    /// Only asks where the data is.
    Lookup,
    /// Has storage of its own for the time of a region.
    Private,
}

/// A list item, or one piece of it. Empty data is a pointer.
#[derive(Clone, Copy)]
pub struct Item<L> {
    pub data: Span,
    /// Where the variable or array starts, of which `data` may be only a section.
    pub base: usize,
    pub kind: MapKind,
    pub role: Role,
    pub label: L,
}

impl<L: Label> fmt::Display for Item<L> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({})", self.label, self.data)
    }
}

/// A pointer on the device that is to lead to the device's copy of what it points to on the host.
#[derive(Clone, Copy)]
pub struct Attachment<L> {
    /// The pointer on the host, or a Fortran descriptor that starts with the pointer.
    pub pointer: Span,
    /// The pointer's value on the host.
    pub value: usize,
    /// The data that decides which mapping the pointer leads into.
    pub pointee: Span,
    pub condition: Condition,
    /// The index of the private item that the pointer lies in, if it lies in one.
    pub private: Option<usize>,
    pub label: L,
}

/// When a pointer is attached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    /// A pointer to data that is not mapped becomes null.
    Always,
    IfMapped,
    /// Only if the construct has just mapped the pointer or its pointee.
    IfNew,
}
