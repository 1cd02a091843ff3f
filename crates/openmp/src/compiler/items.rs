//! Turns the compiler's components into the items and attachments of the data environment.
//!
//! Mappers are applied here, and the compiler's several ways to ask for a pointer to be set all
//! become an `Attachment`.

use anyhow::{Context, Result};
use offload_mapping::{Attachment, Condition, Item, MapKind, Role};
use offload_support::span::Span;

use super::clauses::{Clauses, Component, MapType, Mapper};
use super::strided::Section;
use crate::construct::{self, Construct, Kind};
use crate::label::{Label, Text};
use crate::workspace::{Argument, Items};

// SAFETY: a region's arguments are the components that the compiler has marked as its parameters.
unsafe impl construct::Clauses for Clauses<'_> {
    #[inline(always)]
    fn read(&self, construct: &Construct, items: &mut Items) -> Result<()> {
        let (passed, is_update) = (
            MapType::argument_of(construct.kind),
            construct.kind == Kind::Update,
        );
        for (index, component) in self.components().enumerate() {
            let is_usual =
                MapType::USUAL.contains(component.map_type) && self.mapper(index).is_none();
            let reader = |items| Reader {
                clauses: self,
                construct,
                items,
            };
            let argument = match is_usual && !is_update {
                true => reader(items).add_usual(component),
                false => reader(items).add_listed(index)?,
            };
            if component.map_type.intersects(passed) {
                items.arguments.push(argument);
            }
        }
        Ok(())
    }

    fn answer(&self, items: &Items) {
        let asking = (self.components().enumerate())
            .filter(|(_, own)| own.map_type.contains(MapType::RETURN));
        for ((index, _), argument) in asking.zip(&items.arguments) {
            self.return_address(index, *items.value(argument));
        }
    }

    fn has_results(&self) -> bool {
        (self.components()).any(|own| own.map_type.intersects(MapType::FROM | MapType::RETURN))
    }

    fn describe(&self, construct: &Construct) -> String {
        let line = |own: Component| {
            format!(
                "\n  {}: {} ({})",
                own.map_type,
                construct.label.named(own.name),
                own.data
            )
        };
        self.components().map(line).collect()
    }
}

impl Clauses<'_> {
    /// flang names only the descriptor of an array. Its members, the data among them, are that array too.
    fn name_of_member(&self, own: Text, parent: usize, construct: Label) -> Text {
        match own != Text::default() && construct.named(own).source().variable.is_none() {
            true => self.name(parent),
            false => own,
        }
    }
}

impl MapType {
    /// The bits of the usual components: a variable, a value, or a pointer to attach.
    const USUAL: Self = Self::from_bits_retain(MapKind::all().bits() as u64)
        .union(Self::PARAMETER)
        .union(Self::LITERAL)
        .union(Self::ATTACH);

    /// The bit of the components whose values a construct passes on.
    #[inline(always)]
    fn argument_of(kind: Kind) -> Self {
        if kind == Kind::Target {
            Self::PARAMETER
        } else {
            Self::RETURN
        }
    }

    #[inline(always)]
    fn kind(self) -> MapKind {
        const _: () = {
            let pairs = [
                (MapType::TO, MapKind::TO),
                (MapType::FROM, MapKind::FROM),
                (MapType::ALWAYS, MapKind::ALWAYS),
                (MapType::DELETE, MapKind::DELETE),
                (MapType::RETURN, MapKind::EXPOSE),
                (MapType::IMPLICIT, MapKind::IMPLICIT),
                (MapType::CLOSE, MapKind::CLOSE),
                (MapType::PRESENT, MapKind::PRESENT),
                (MapType::HOLD, MapKind::HOLD),
                (MapType::NULLIFY, MapKind::NULLIFY),
            ];
            let mut index = 0;
            while index < pairs.len() {
                assert!(
                    pairs[index].0.bits() == pairs[index].1.bits() as u64,
                    "each kind has its type's bit"
                );
                index += 1;
            }
        };
        MapKind::from_bits_truncate(self.bits() as u16)
    }
}

/// Its components come from `Clauses`, whose maker vouches for the data that they describe.
struct Reader<'a> {
    clauses: &'a Clauses<'a>,
    construct: &'a Construct,
    items: &'a mut Items,
}

impl Reader<'_> {
    /// Adds a value, an attachment or an item.
    #[inline(always)]
    fn add_usual(&mut self, component: Component) -> Argument {
        match component.map_type {
            bits if bits.contains(MapType::LITERAL) => Argument::Literal(component.base),
            bits if bits.contains(MapType::ATTACH) => self.add_attachment(component),
            _ => self.add_data(component),
        }
    }

    /// Adds the component at `index` of the compiler's arrays.
    #[inline(never)]
    fn add_listed(&mut self, index: usize) -> Result<Argument> {
        let mut component = self.clauses.component(index);
        if let Some(parent) = component.map_type.parent() {
            component.name =
                (self.clauses).name_of_member(component.name, parent, self.construct.label);
        }
        match self.clauses.mapper(index) {
            None => self.add(component, Some(index)),
            Some(mapper) => self.add_mapped(component, mapper),
        }
    }

    /// `index` is the component's in the compiler's arrays, unless a mapper has made the component.
    fn add(&mut self, component: Component, index: Option<usize>) -> Result<Argument> {
        let has = |bits| component.map_type.contains(bits);
        component.map_type.check()?;
        if has(MapType::LITERAL) {
            if has(MapType::POINTER_AND_OBJECT) {
                self.add_capture(component)?;
            }
        } else if self.construct.kind == Kind::Update {
            return self.add_update(component, index);
        } else if has(MapType::PRIVATE) && !has(MapType::ATTACH) {
            return Ok(self.push(Role::Private, component));
        } else if has(MapType::POINTER_AND_OBJECT) && !has(MapType::ATTACH) {
            return Ok(self.add_pointer_and_object(component));
        }
        Ok(self.add_usual(component))
    }

    /// A pointer that a region uses, or that `use_device_ptr` names, takes no reference. At the
    /// end it might otherwise release a mapping that another thread has made meanwhile.
    #[inline(always)]
    fn add_data(&mut self, component: Component) -> Argument {
        let only_asks = component.data.is_empty()
            && (self.construct.kind == Kind::Target
                || component.map_type.contains(MapType::RETURN));
        self.push(if only_asks { Role::Lookup } else { Role::Map }, component)
    }

    /// The mapper's parts do the mapping, and the component itself only gives its address.
    fn add_mapped(&mut self, whole: Component, mapper: Mapper) -> Result<Argument> {
        let mut added = Ok(());
        let mut add = |part| {
            if added.is_ok() {
                added = self.add(part, None).map(drop);
            }
        };
        // SAFETY: the compiler paired this mapper with this component.
        unsafe { mapper.apply(&whole, &mut add) };
        added?;
        if self.construct.kind == Kind::Update {
            return Ok(Argument::Literal(whole.base));
        }
        let base = match whole.map_type.contains(MapType::POINTER_AND_OBJECT) {
            true => self.read_pointer(whole.base),
            false => whole.base,
        };
        let map_type = whole.map_type - MapType::TO - MapType::FROM;
        Ok(self.push(
            Role::Lookup,
            Component {
                base,
                map_type,
                ..whole
            },
        ))
    }

    fn add_update(&mut self, component: Component, index: Option<usize>) -> Result<Argument> {
        if !component.map_type.contains(MapType::STRIDED) {
            return Ok(self.push(Role::Map, component));
        }
        let section = Section::read(self.clauses, &component, index, self.construct)?;
        let item = self.item(
            Role::Map,
            Component {
                data: section.extent(),
                ..component
            },
        );
        // SAFETY: the section is a part of the program's array, and its planes lie within its extent.
        unsafe { self.items.list.push_strided(item, section.planes()) };
        Ok(Argument::Literal(component.base))
    }

    /// Maps a pointer and what it points to, and attaches them.
    fn add_pointer_and_object(&mut self, component: Component) -> Argument {
        let data = Span::of_pointer(component.base);
        let map_type = component.map_type & (MapType::HOLD | MapType::CLOSE);
        let pointee = Component {
            base: self.read_pointer(component.base),
            ..component
        };
        self.push(
            Role::Map,
            Component {
                data,
                map_type,
                ..component
            },
        );
        self.attach(data, pointee, Condition::Always, None);
        self.add_data(pointee)
    }

    /// Attaches a pointer, and maps neither end. With `PRIVATE` the pointer is a private copy.
    #[inline(always)]
    fn add_attachment(&mut self, component: Component) -> Argument {
        let Component { base, map_type, .. } = component;
        let pointer = Span::new(base, component.data.size);
        let pointee = Component {
            base: self.read_pointer(base),
            data: Span::new(component.data.start, 0),
            ..component
        };
        if map_type.contains(MapType::PRIVATE) {
            let private = self.items.list.len();
            self.attach(pointer, pointee, Condition::IfMapped, Some(private));
            return self.push(
                Role::Private,
                Component {
                    data: pointer,
                    map_type: map_type | MapType::TO,
                    ..component
                },
            );
        }
        let condition = if map_type.contains(MapType::ALWAYS) {
            Condition::IfMapped
        } else {
            Condition::IfNew
        };
        self.attach(pointer, pointee, condition, None);
        Argument::Literal(base)
    }

    /// What a lambda captured by reference. The base is the reference's place in the closure.
    fn add_capture(&mut self, component: Component) -> Result<()> {
        let (pointer, list) = (Span::of_pointer(component.base), &self.items.list);
        let closure = (0..list.len()).rfind(|&index| list.item(index).data.contains(pointer));
        let closure = closure.context("a lambda's capture belongs to no closure")?;
        let private = (list.item(closure).role == Role::Private).then_some(closure);
        self.attach(
            pointer,
            Component {
                base: component.data.start,
                ..component
            },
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
        private: Option<usize>,
    ) {
        if matches!(self.construct.kind, Kind::Target | Kind::EnterData) {
            let (value, label) = (pointee.base, self.label(&pointee));
            let attachment = Attachment {
                pointer,
                value,
                pointee: pointee.data,
                condition,
                private,
                label,
            };
            // SAFETY: the pointer is the program's, and lies in a private item if it is said to.
            unsafe { self.items.list.attach(attachment) };
        }
    }

    #[inline(always)]
    fn push(&mut self, role: Role, component: Component) -> Argument {
        // SAFETY: the component describes the program's data.
        Argument::Item(unsafe { self.items.list.push(self.item(role, component)) })
    }

    #[inline(always)]
    fn item(&self, role: Role, component: Component) -> Item<Label> {
        let Component {
            data,
            base,
            map_type,
            ..
        } = component;
        Item {
            data,
            base,
            kind: map_type.kind(),
            role,
            label: self.label(&component),
        }
    }

    #[inline(always)]
    fn label(&self, component: &Component) -> Label {
        self.construct.label.named(component.name)
    }

    /// At an exit the pointer may be gone, and its value is not needed.
    #[inline(always)]
    fn read_pointer(&self, address: usize) -> usize {
        match self.construct.kind {
            Kind::ExitData => 0,
            // SAFETY: the compiler says that a pointer lies there.
            _ => unsafe { (address as *const usize).read_unaligned() },
        }
    }
}
