//! A construct's clauses as a flat list of simple items.
//!
//! Mappers are applied here, and the compiler's several ways to ask for a pointer to be set all
//! become an `Attachment` between two items.

use std::ops::Deref;

use anyhow::{Context, Result};
use smallvec::SmallVec;

use crate::compiler::{Clauses, Component, MapType};
use crate::offload::Block;
use crate::span::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// `target`, whose one list serves both to enter and to exit.
    Region,
    Enter,
    /// No pointer is read or attached, and no address is asked for.
    Exit,
}

pub struct List {
    purpose: Purpose,
    pub(super) items: SmallVec<[Item; 8]>,
    pub(super) attachments: Vec<Attachment>,
    /// The storage of private items.
    pub(super) private: Vec<(Block, Component)>,
}

pub(super) struct Item {
    component: Component,
    pub role: Role,
    /// Its index in the compiler's arrays, unless it is only a step towards such a component.
    index: Option<u32>,
    /// Its mapping's place in the construct's claim.
    pub slot: Option<usize>,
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

/// A pointer on the device that is to be set to the `value` of another item.
pub(super) struct Attachment {
    /// The pointer on the host, or a Fortran descriptor that starts with it.
    pub pointer: Span,
    /// The item that the pointer lies in.
    pub holder: usize,
    pub pointee: usize,
    pub condition: Condition,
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
    #[inline]
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            items: SmallVec::new(),
            attachments: Vec::new(),
            private: Vec::new(),
        }
    }

    #[inline]
    pub fn read(&mut self, clauses: &Clauses) -> Result<()> {
        for (index, component) in clauses.components().enumerate() {
            let item = match clauses.apply_mapper(index, &component) {
                None => self.add(component)?,
                Some(parts) => self.add_mapped(component, parts)?,
            };
            if let Some(item) = item {
                self.items[item].index = Some(index as u32);
            }
        }
        Ok(())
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

    /// Adds the items for a component, and gives the one that stands for it.
    #[inline]
    fn add(&mut self, component: Component) -> Result<Option<usize>> {
        let has = |bits| component.map_type.contains(bits);
        component.map_type.check()?;
        Ok(if has(MapType::LITERAL | MapType::POINTER_AND_OBJECT) {
            self.add_capture(component)?;
            None
        } else if has(MapType::LITERAL) {
            Some(self.push(Role::Literal, component))
        } else if has(MapType::ATTACH) {
            self.add_attachment(component)
        } else if has(MapType::PRIVATE) {
            Some(self.push(Role::Private, component))
        } else if has(MapType::POINTER_AND_OBJECT) {
            Some(self.add_pointer_and_object(component))
        } else {
            Some(self.add_data(component))
        })
    }

    /// A pointer that a region uses, or that `use_device_ptr` names, takes no reference. At the
    /// end it might otherwise release a mapping that another thread has made meanwhile.
    #[inline]
    fn add_data(&mut self, component: Component) -> usize {
        let only_asks = component.data.is_empty()
            && (self.purpose == Purpose::Region || component.map_type.contains(MapType::RETURN));
        self.push(if only_asks { Role::Lookup } else { Role::Map }, component)
    }

    /// The mapper's parts do the mapping, and the component itself only gives its address.
    fn add_mapped(&mut self, whole: Component, parts: Vec<Component>) -> Result<Option<usize>> {
        for part in parts {
            self.add(part)?;
        }
        let base = match whole.map_type.contains(MapType::POINTER_AND_OBJECT) {
            true => self.read_pointer(whole.base),
            false => whole.base,
        };
        Ok(Some(self.push(Role::Lookup, Component { base, ..whole })))
    }

    /// Maps a pointer and what it points to, and attaches them.
    fn add_pointer_and_object(&mut self, component: Component) -> usize {
        let pointer = Component {
            data: Span::of_pointer(component.base),
            map_type: component.map_type & (MapType::HOLD | MapType::CLOSE),
            ..component
        };
        let base = self.read_pointer(component.base);
        let holder = self.push(Role::Map, pointer);
        let pointee = self.add_data(Component { base, ..component });
        self.attach(pointer.data, holder, pointee, Condition::Always);
        pointee
    }

    /// Attaches a pointer, and maps neither end. With `PRIVATE` the pointer is a private copy.
    fn add_attachment(&mut self, component: Component) -> Option<usize> {
        if self.purpose == Purpose::Exit {
            return None;
        }
        let Component { base, map_type, .. } = component;
        let pointer = Component {
            data: Span::new(base, component.data.size),
            map_type: map_type | MapType::TO,
            ..component
        };
        let pointee = Component {
            base: self.read_pointer(base),
            data: Span::new(component.data.start, 0),
            map_type: MapType::empty(),
            ..component
        };
        let role = match map_type.contains(MapType::PRIVATE) {
            true => Role::Private,
            false => Role::Lookup,
        };
        let condition = match map_type.intersects(MapType::PRIVATE | MapType::ALWAYS) {
            true => Condition::IfMapped,
            false => Condition::IfNew,
        };
        let (holder, pointee) = (self.push(role, pointer), self.push(Role::Lookup, pointee));
        self.attach(pointer.data, holder, pointee, condition);
        Some(holder)
    }

    /// What a lambda captured by reference. The base is the reference's place in the closure.
    fn add_capture(&mut self, component: Component) -> Result<()> {
        let parent = component.map_type.parent().map(|parent| parent as u32);
        let is_closure = |item: &Item| item.index.is_some() && item.index == parent;
        let holder = self.items.iter().rposition(is_closure);
        let holder = holder.context("a lambda's capture belongs to no closure")?;
        let captured = Component {
            base: component.data.start,
            map_type: MapType::empty(),
            ..component
        };
        let pointee = self.push(Role::Lookup, captured);
        let pointer = Span::of_pointer(component.base);
        self.attach(pointer, holder, pointee, Condition::IfMapped);
        Ok(())
    }

    fn attach(&mut self, pointer: Span, holder: usize, pointee: usize, condition: Condition) {
        if self.purpose != Purpose::Exit {
            self.attachments.push(Attachment {
                pointer,
                holder,
                pointee,
                condition,
            });
        }
    }

    #[inline]
    fn push(&mut self, role: Role, component: Component) -> usize {
        self.items.push(Item {
            component,
            role,
            index: None,
            slot: None,
            value: component.base,
        });
        self.items.len() - 1
    }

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

    fn deref(&self) -> &Component {
        &self.component
    }
}
