//! What listeners are told of a construct's work on the data environment.

use offload_support::span::{Rows, Span};

use crate::item::{Item, MapKind};
use crate::mapping::Summary;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToDevice,
    ToHost,
}

/// Each summary shows its mapping as the construct has left it.
#[derive(Clone, Copy)]
pub enum Event<'a, L> {
    /// A mapping is new. This comes before the events of its items.
    Mapped(&'a Summary<L>),
    /// An item has taken a reference, or released one.
    Counted {
        item: &'a Item<L>,
        mapping: &'a Summary<L>,
        is_release: bool,
    },
    /// A private item has storage at `device` until its region ends. It is filled if it has `to`.
    Private { item: &'a Item<L>, device: usize },
    /// An item has no mapping. That is no error unless it must be present.
    NotFound(&'a Item<L>),
    /// A part of a mapping has been copied. A copy to the device, and an update, may still be queued.
    Copied {
        item: &'a Item<L>,
        mapping: &'a Summary<L>,
        host: Rows,
        direction: Direction,
    },
    /// An item's `to` or `from` has moved nothing, because its mapping has other references.
    Skipped {
        item: &'a Item<L>,
        mapping: &'a Summary<L>,
        direction: Direction,
    },
    /// The host's `pointer`, at `device` on the device, has been given `value` there.
    Attached {
        pointer: Span,
        device: usize,
        value: usize,
        label: &'a L,
    },
    /// A mapping has left the table. Its storage is freed after this event.
    Unmapped(&'a Summary<L>),
}

/// Events come on the construct's thread, with no lock or mapping held. So a listener may use the
/// table in any way.
pub trait Listener<L> {
    /// Spares a construct the making of events.
    fn is_listening(&self) -> bool;

    fn hear(&self, event: Event<L>);
}

/// Tells of an item's reference, and then of its copy or of the copy that was left out.
pub(crate) fn tell_counted<L>(
    listener: &impl Listener<L>,
    item: &Item<L>,
    mapping: &Summary<L>,
    is_copied: bool,
    direction: Direction,
) {
    let (is_release, asks_copy) = match direction {
        Direction::ToDevice => (false, MapKind::TO),
        Direction::ToHost => (true, MapKind::FROM),
    };
    listener.hear(Event::Counted {
        item,
        mapping,
        is_release,
    });
    if is_copied {
        let host = item.data.intersection(mapping.host).into();
        listener.hear(Event::Copied {
            item,
            mapping,
            host,
            direction,
        });
    } else if item.kind.contains(asks_copy) && !item.data.is_empty() {
        listener.hear(Event::Skipped {
            item,
            mapping,
            direction,
        });
    }
}
