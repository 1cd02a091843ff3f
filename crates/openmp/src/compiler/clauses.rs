//! A construct's clauses, which the compiler has turned into arrays of components.

use std::cell::Cell;
use std::fmt;

use anyhow::{Result, ensure};
use offload_support::span::{Span, array};

use crate::label::Text;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct MapType: u64 {
        const TO = 0x1;
        const FROM = 0x2;
        const ALWAYS = 0x4;
        const DELETE = 0x8;
        /// The base is the address of a pointer, which is to be attached to the data.
        const POINTER_AND_OBJECT = 0x10;
        /// The kernel takes it as an argument.
        const PARAMETER = 0x20;
        /// `use_device_ptr` or `use_device_addr`: the device address replaces the base.
        const RETURN = 0x40;
        const PRIVATE = 0x80;
        /// The base is a value, and no address.
        const LITERAL = 0x100;
        const IMPLICIT = 0x200;
        const CLOSE = 0x400;
        const PRESENT = 0x1000;
        const HOLD = 0x2000;
        /// As `POINTER_AND_OBJECT`, but it maps nothing, and the size is the pointer's.
        const ATTACH = 0x4000;
        /// With `RETURN`: the answer for unmapped data is null.
        const NULLIFY = 0x8000;
        /// The data describes a strided section.
        const STRIDED = 1 << 44;
        /// One more than the index of the struct that this is a member of.
        const MEMBER_OF = 0xffff << 48;
    }
}

impl MapType {
    pub fn parent(self) -> Option<usize> {
        ((self.bits() >> 48) as usize).checked_sub(1)
    }

    /// Refuses the modifiers of a later compiler.
    #[inline]
    pub fn check(self) -> Result<()> {
        #[cold]
        fn refuse(map_type: MapType, unknown: u64) -> Result<()> {
            // flang leaves junk in the high bits of a literal.
            ensure!(
                map_type.contains(MapType::LITERAL),
                "map type {unknown:#x} is from a compiler that this runtime does not know"
            );
            Ok(())
        }
        match self.bits() & !Self::all().bits() {
            0 => Ok(()),
            unknown => refuse(self, unknown),
        }
    }
}

/// As the program would spell it.
impl fmt::Display for MapType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let modifiers = [
            (Self::ALWAYS, "always"),
            (Self::CLOSE, "close"),
            (Self::PRESENT, "present"),
            (Self::HOLD, "ompx_hold"),
        ];
        let types = [
            (Self::LITERAL, "firstprivate"),
            (Self::PRIVATE | Self::TO, "firstprivate"),
            (Self::PRIVATE, "private"),
            (Self::ATTACH, "attach"),
            (Self::TO | Self::FROM, "tofrom"),
            (Self::TO, "to"),
            (Self::FROM, "from"),
            (Self::DELETE, "delete"),
        ];
        let is_set = |(bits, _): &(Self, &str)| self.contains(*bits);
        for (_, modifier) in modifiers.into_iter().filter(is_set) {
            write!(out, "{modifier}, ")?;
        }
        out.write_str(
            types
                .into_iter()
                .find(is_set)
                .map_or("alloc", |(_, name)| name),
        )
    }
}

/// One piece of a list item. A struct has one for itself and one for each listed member.
#[derive(Clone, Copy)]
pub struct Component {
    /// Where the variable or array starts, of which `data` may be only a section.
    pub base: usize,
    pub data: Span,
    pub map_type: MapType,
    pub name: Text,
}

/// What a mapper adds its components to. It only ever sees the address.
pub struct Components<'a> {
    pub count: usize,
    add: &'a mut dyn FnMut(Component),
}

impl Components<'_> {
    pub fn push(&mut self, component: Component) {
        self.count += 1;
        (self.add)(component);
    }
}

/// The function that the compiler makes of a `declare mapper`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Mapper(unsafe extern "C" fn(*mut Components, usize, usize, usize, MapType, Text));

impl Mapper {
    /// Gives `add` the components that take the place of `whole`.
    ///
    /// # Safety
    ///
    /// The compiler has paired this mapper with `whole`.
    pub unsafe fn apply(self, whole: &Component, add: &mut dyn FnMut(Component)) {
        let Component {
            base,
            data,
            map_type,
            name,
        } = *whole;
        let mut parts = Components { count: 0, add };
        // SAFETY: passed on to the caller.
        unsafe { (self.0)(&mut parts, base, data.start, data.size, map_type, name) };
    }
}

/// The compiler's arrays, in the order in which a region's arguments have them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arrays {
    pub bases: *mut usize,
    pub starts: *const usize,
    pub sizes: *const usize,
    pub types: *const MapType,
    /// Null in a program without debug information.
    pub names: *const Text,
    /// Null if no component has a mapper.
    pub mappers: *const Option<Mapper>,
}

#[derive(Clone, Copy)]
pub struct Clauses<'a> {
    count: usize,
    arrays: &'a Arrays,
}

impl<'a> Clauses<'a> {
    /// # Safety
    ///
    /// The arrays are the compiler's, with `count` values each, and they and the data that they
    /// describe last for `'a`.
    #[inline]
    pub unsafe fn new(count: u32, arrays: &'a Arrays) -> Self {
        Self {
            count: count as usize,
            arrays,
        }
    }

    #[inline]
    pub fn components(&self) -> impl Iterator<Item = Component> {
        (0..self.count).map(|index| self.component(index))
    }

    #[inline(always)]
    pub fn component(&self, index: usize) -> Component {
        let arrays = self.arrays;
        assert!(index < self.count);
        // SAFETY: each array has `count` values.
        unsafe {
            Component {
                base: arrays.bases.add(index).read(),
                data: Span::new(
                    arrays.starts.add(index).read(),
                    arrays.sizes.add(index).read(),
                ),
                map_type: arrays.types.add(index).read(),
                name: self.name(index),
            }
        }
    }

    /// flang also names the construct's file in each.
    #[inline]
    pub fn name(&self, index: usize) -> Text {
        // SAFETY: the array is null, or has `count` values.
        let names = unsafe { array(self.arrays.names, self.count) };
        names.get(index).copied().unwrap_or_default()
    }

    /// The mapper of the component at `index`.
    #[inline]
    pub fn mapper(&self, index: usize) -> Option<Mapper> {
        // SAFETY: the array is null, or has `count` values.
        *unsafe { array(self.arrays.mappers, self.count) }.get(index)?
    }

    /// Answers a component that has `MapType::RETURN`.
    pub fn return_address(&self, index: usize, address: usize) {
        // SAFETY: the array has `count` values, and the compiler expects the answers there.
        let bases = unsafe { array(self.arrays.bases.cast::<Cell<usize>>(), self.count) };
        bases[index].set(address);
    }
}
