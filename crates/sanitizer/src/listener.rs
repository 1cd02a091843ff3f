//! What the data environment tells of blocks: whose they are, and when they are copied.

use offload_mapping::{Direction, Event, Storage, Summary};
use offload_support::span::Span;

use crate::block::{Block, Purpose};
use crate::context::{self, Stray};
use crate::finding::Role;
use crate::place::{Site, Source};
use crate::protocol::Addresses;
use crate::{diagnosis, memory, watchpoint};

/// `caller` is an address in the code that has the construct.
pub fn hear<L>(event: Event<L>, caller: usize, source_of: impl Fn(&L) -> Source) {
    match event {
        Event::Mapped(mapping) => {
            let source = source_of(&mapping.label);
            with_block_of(mapping, |block| {
                adopt(
                    block,
                    Purpose::Mapping,
                    source,
                    on_device(mapping, mapping.host),
                );
                block.shadow.host = Some(mapping.host.start);
            });
        }
        Event::Private { item, device } if !item.data.is_empty() => {
            let source = source_of(&item.label);
            with_block(device, |block| {
                adopt(
                    block,
                    Purpose::Private,
                    source,
                    device..device + item.data.size,
                )
            });
        }
        Event::Counted {
            item,
            mapping,
            is_release,
        } => {
            let source = source_of(&item.label);
            with_block_of(mapping, |block| {
                if is_release {
                    block.released = Site::of_construct(source);
                } else if item.data == mapping.host && block.made == Site::of_construct(source) {
                    block.base = mapping.translate(item.base);
                }
                // The item that maps a struct's members together has no name.
                block.variable = block.variable.or(source.variable.map(owner_of));
            });
        }
        Event::Copied {
            item,
            mapping,
            host,
            direction,
        } => {
            let site = Site::of_construct(source_of(&item.label));
            let is_last = mapping.references == 0 && mapping.holds == 0;
            let role = if direction == Direction::ToDevice {
                Role::CopiedToDevice
            } else {
                Role::CopiedToHost
            };
            with_block_of(mapping, |block| {
                block.last_copy = Some((role, site));
                for row in host.iter().filter(|row| !row.is_empty()) {
                    match is_last {
                        true => block.shadow.settle(on_device(mapping, row)),
                        false => block.shadow.note_copy(on_device(mapping, row)),
                    }
                }
            });
        }
        Event::Attached { device, .. } => {
            _ = with_block(device, |block| {
                block.shadow.settle(device..device + size_of::<usize>())
            })
        }
        Event::NotFound(item) if item.data.is_empty() => {
            context::note_stray(Stray {
                source: source_of(&item.label),
                value: item.base,
            });
        }
        Event::Unmapped(mapping) => watch_for_lost_result(mapping, caller),
        Event::Private { .. } | Event::NotFound(_) | Event::Skipped { .. } => {}
    }
}

/// The struct of a member such as `grid.cells` or `grid%cells`.
fn owner_of(member: &str) -> &str {
    let end = [".", "->", "%"]
        .iter()
        .filter_map(|mark| member.rfind(mark))
        .max();
    &member[..end.unwrap_or(member.len())]
}

fn adopt(block: &mut Block, purpose: Purpose, source: Source, data: Addresses) {
    (block.purpose, block.variable, block.base) = (purpose, source.variable, data.start);
    block.made = Site::of_construct(source);
    block.released = block.made;
    block.shadow.narrow(data);
}

/// Results that stay behind are a mistake only if the host goes on to read its old bytes.
fn watch_for_lost_result<L>(mapping: &Summary<L>, caller: usize) {
    let made = with_block_of(mapping, |block| block.was_opened.then_some(block.made));
    if made
        .flatten()
        .is_some_and(|site| watchpoint::is_due(site, mapping.host.size))
        && let Some(Some((byte, old, finding))) = with_block_of(mapping, |block| {
            let (byte, old) = block.shadow.first_lost()?;
            Some((byte, old, diagnosis::lost_result(byte, block)))
        })
    {
        watchpoint::watch(
            mapping.host.start + (byte - mapping.device),
            old,
            caller,
            finding,
        );
    }
}

fn on_device<L>(mapping: &Summary<L>, host: Span) -> Addresses {
    let start = mapping.translate(host.start);
    start..start + host.size
}

/// An image's variable is no block, and associated storage stays the program's own.
fn with_block_of<L, T>(mapping: &Summary<L>, visit: impl FnOnce(&mut Block) -> T) -> Option<T> {
    (mapping.storage == Storage::Allocated).then(|| with_block(mapping.device, visit))?
}

fn with_block<T>(address: usize, visit: impl FnOnce(&mut Block) -> T) -> Option<T> {
    memory::get()?.with_block_near(address, |block, _| (!block.has_ended).then(|| visit(block)))?
}
