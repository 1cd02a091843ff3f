//! Who hears what a construct does to the data environment.

use offload_mapping::{Event, Listener, MapKind};
use offload_ompt::MapFlags;

use crate::label::Label;
use crate::{info, sanitizer};

#[derive(Clone, Copy)]
pub struct Listeners {
    /// OpenMP's number for the device.
    pub device: i32,
    /// The id of the construct's range, or 0 if no tool is to hear of its items.
    pub range: u64,
    /// The return address of the program's call.
    pub caller: usize,
}

impl Listener<Label> for Listeners {
    #[inline]
    fn is_listening(&self) -> bool {
        self.range != 0 || info::is_any_wanted() || sanitizer::is_on()
    }

    fn hear(&self, event: Event<Label>) {
        info::hear(self.device, event);
        sanitizer::hear(event, self.caller);
        if let Event::Counted {
            item,
            mapping,
            is_release,
        } = event
            && self.range != 0
        {
            let device = mapping.translate(item.data.start);
            offload_ompt::tell_map(
                self.range,
                item.data,
                device,
                flags_of(item.kind, is_release),
                self.caller,
            );
        }
    }
}

fn flags_of(kind: MapKind, is_release: bool) -> MapFlags {
    let mut flags = MapFlags::empty();
    if kind.contains(MapKind::DELETE) {
        flags = MapFlags::DELETE;
    } else if kind.intersects(MapKind::TO | MapKind::FROM) {
        flags.set(MapFlags::TO, kind.contains(MapKind::TO));
        flags.set(MapFlags::FROM, kind.contains(MapKind::FROM));
    } else {
        flags = if is_release {
            MapFlags::RELEASE
        } else {
            MapFlags::ALLOC
        };
    }
    flags.set(MapFlags::IMPLICIT, kind.contains(MapKind::IMPLICIT));
    flags
}
