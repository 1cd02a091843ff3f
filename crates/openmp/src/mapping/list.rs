//! A construct's clauses as a flat list of simple items.
//!
//! Mappers are applied here, and the compiler's several ways to ask for a pointer to be set all
//! become an `Attachment`.

use std::ops::Deref;

use anyhow::{Context, Result};

use super::claim::{Held, Slot};
use crate::compiler::{Clauses, Component, MapType, Name};
use crate::offload::Block;
use crate::span::Span;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    /// `target`, whose one list serves both to enter and to exit.
    #[default]
    Region,
    Enter,
    /// No pointer is read or attached, and no address is asked for.
    Exit,
}

/// It can be read again and again, and then allocates nothing.
#[derive(Default)]
pub struct List {
    purpose: Purpose,
    pub(super) items: Vec<Item>,
    pub(super) attachments: Vec<Attachment>,
    /// The storage of private items.
    pub(super) private: Vec<(Block, Name)>,
    pub(super) room_for_claim: Vec<Held>,
}

pub(super) struct Item {
    component: Component,
    pub role: Role,
    /// Its index in the compiler's arrays, unless it is only a step towards such a component.
    index: Option<u32>,
    pub slot: Slot,
    /// It has been copied back already, when its mapping had been entered so many times.
    pub copied_at: Option<u32>,
    /// The base, which becomes a device address if the data is on the device.
    pub value: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Makes or references a mapping, and copies as its map type says.
    Map,
    /// Only asks where the data is.
    Lookup,
    /// Has storage of its own for the time of a region.
    Private,
    Literal,
}

/// A pointer on the device that is to lead to the device's copy of what it points to on the host.
pub(super) struct Attachment {
    /// The pointer on the host, or a Fortran descriptor that starts with it.
    pub pointer: Span,
    /// Its value on the host.
    pub value: usize,
    /// The data that decides which mapping it points into.
    pub pointee: Span,
    pub name: Name,
    pub condition: Condition,
    /// The private item that the pointer lies in, if it lies in one.
    pub private: Option<u32>,
    pub pointer_slot: Slot,
    pub pointee_slot: Slot,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    /// A pointer to data that is not mapped becomes null.
    Always,
    IfMapped,
    /// If the construct has just mapped either end.
    IfNew,
}

impl List {
    #[inline(always)]
    pub fn read(&mut self, purpose: Purpose, clauses: &Clauses) -> Result<()> {
        self.purpose = purpose;
        self.items.clear();
        self.attachments.clear();
        for (index, component) in clauses.components().enumerate() {
            match clauses.apply_mapper(index, &component) {
                None => self.add(component, Some(index as u32))?,
                Some(parts) => self.add_mapped(component, index as u32, parts)?,
            }
        }
        Ok(())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.attachments.is_empty()
    }

    /// After entering: the values that the kernel takes.
    #[inline]
    pub fn kernel_arguments(&self) -> impl Iterator<Item = &usize> {
        self.with(MapType::PARAMETER).map(|(_, item)| &item.value)
    }

    /// After entering: answers `use_device_ptr` and `use_device_addr`.
    pub fn return_addresses(&self, clauses: &Clauses) {
        for (index, item) in self.with(MapType::RETURN) {
            clauses.return_address(index as usize, item.value);
        }
    }

    /// After a kernel that failed: exiting is to copy nothing over the host's data.
    pub fn discard_results(&mut self) {
        for item in &mut self.items {
            item.component.map_type.remove(MapType::FROM);
        }
    }

    #[inline]
    fn with(&self, map_type: MapType) -> impl Iterator<Item = (u32, &Item)> {
        let items = (self.items.iter()).filter(move |item| item.map_type.contains(map_type));
        items.filter_map(|item| Some((item.index?, item)))
    }

    #[inline(always)]
    fn add(&mut self, component: Component, index: Option<u32>) -> Result<()> {
        let has = |bits| component.map_type.contains(bits);
        component.map_type.check()?;
        if has(MapType::LITERAL | MapType::POINTER_AND_OBJECT) {
            self.add_capture(component)?;
        } else if has(MapType::LITERAL) {
            self.push(Role::Literal, component, index);
        } else if has(MapType::ATTACH) {
            self.add_attachment(component, index);
        } else if has(MapType::PRIVATE) {
            self.push(Role::Private, component, index);
        } else if has(MapType::POINTER_AND_OBJECT) {
            self.add_pointer_and_object(component, index);
        } else {
            self.add_data(component, index);
        }
        Ok(())
    }

    /// A pointer that a region uses, or that `use_device_ptr` names, takes no reference. At the
    /// end it might otherwise release a mapping that another thread has made meanwhile.
    #[inline]
    fn add_data(&mut self, component: Component, index: Option<u32>) {
        let only_asks = component.data.is_empty()
            && (self.purpose == Purpose::Region || component.map_type.contains(MapType::RETURN));
        self.push(
            if only_asks { Role::Lookup } else { Role::Map },
            component,
            index,
        );
    }

    /// The mapper's parts do the mapping, and the component itself only gives its address.
    #[inline(never)]
    fn add_mapped(&mut self, whole: Component, index: u32, parts: Vec<Component>) -> Result<()> {
        for part in parts {
            self.add(part, None)?;
        }
        let base = match whole.map_type.contains(MapType::POINTER_AND_OBJECT) {
            true => self.read_pointer(whole.base),
            false => whole.base,
        };
        self.push(Role::Lookup, Component { base, ..whole }, Some(index));
        Ok(())
    }

    /// Maps a pointer and what it points to, and attaches them.
    fn add_pointer_and_object(&mut self, component: Component, index: Option<u32>) {
        let pointer = Component {
            data: Span::of_pointer(component.base),
            map_type: component.map_type & (MapType::HOLD | MapType::CLOSE),
            ..component
        };
        let base = self.read_pointer(component.base);
        let pointee = Component { base, ..component };
        self.push(Role::Map, pointer, None);
        self.add_data(pointee, index);
        self.attach(pointer.data, pointee, Condition::Always, None);
    }

    /// Attaches a pointer, and maps neither end. With `PRIVATE` the pointer is a private copy.
    #[inline(always)]
    fn add_attachment(&mut self, component: Component, index: Option<u32>) {
        let Component { base, map_type, .. } = component;
        let pointer = Span::new(base, component.data.size);
        let pointee = Component {
            base: self.read_pointer(base),
            data: Span::new(component.data.start, 0),
            ..component
        };
        if map_type.contains(MapType::PRIVATE) {
            let (data, map_type) = (pointer, map_type | MapType::TO);
            let private = self.items.len() as u32;
            self.push(
                Role::Private,
                Component {
                    data,
                    map_type,
                    ..component
                },
                index,
            );
            self.attach(pointer, pointee, Condition::IfMapped, Some(private));
        } else if map_type.contains(MapType::ALWAYS) {
            self.attach(pointer, pointee, Condition::IfMapped, None);
        } else {
            self.attach(pointer, pointee, Condition::IfNew, None);
        }
    }

    /// What a lambda captured by reference. The base is the reference's place in the closure.
    fn add_capture(&mut self, component: Component) -> Result<()> {
        let parent = component.map_type.parent().map(|parent| parent as u32);
        let is_closure = |item: &Item| item.index.is_some() && item.index == parent;
        let closure = self.items.iter().rposition(is_closure);
        let closure = closure.context("a lambda's capture belongs to no closure")?;
        let private = (self.items[closure].role == Role::Private).then_some(closure as u32);
        let (pointer, base) = (Span::of_pointer(component.base), component.data.start);
        self.attach(
            pointer,
            Component { base, ..component },
            Condition::IfMapped,
            private,
        );
        Ok(())
    }

    #[inline(always)]
    fn attach(
        &mut self,
        pointer: Span,
        pointee: Component,
        condition: Condition,
        private: Option<u32>,
    ) {
        if self.purpose != Purpose::Exit {
            self.attachments.push(Attachment {
                pointer,
                value: pointee.base,
                pointee: pointee.data,
                name: pointee.name,
                condition,
                private,
                pointer_slot: None,
                pointee_slot: None,
            });
        }
    }

    #[inline]
    fn push(&mut self, role: Role, component: Component, index: Option<u32>) {
        self.items.push(Item {
            component,
            role,
            index,
            slot: None,
            copied_at: None,
            value: component.base,
        });
    }

    #[inline]
    fn read_pointer(&self, address: usize) -> usize {
        match self.purpose {
            Purpose::Exit => 0,
            // SAFETY: the compiler says that a pointer lies there.
            _ => unsafe { (address as *const usize).read_unaligned() },
        }
    }
}

impl Item {
    /// After entering: the device address for a host address in or near its data.
    pub fn translate(&self, address: usize) -> usize {
        self.value.wrapping_add(address.wrapping_sub(self.base))
    }
}

impl Deref for Item {
    type Target = Component;

    #[inline]
    fn deref(&self) -> &Component {
        &self.component
    }
}
