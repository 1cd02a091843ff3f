//! Parcels: allocations on a GPU that the small items of one construct share, so that one copy can
//! carry them all. A parcel is freed with its last item.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use offload_mapping::Request;
use offload_support::span::Span;
use offload_sys::ffi::{OFFLOAD_KIND_ALLOC, OFFLOAD_KIND_FREE};
use offload_sys::profiler::{self, Record};
use offload_sys::{Device, MemoryKind, Stream, Users};

use crate::annotation::Annotation;
use crate::label::Label;

/// Up to this size, a call of the driver costs more than moving the bytes once more on the host.
pub const SMALL_ITEM: usize = 8 << 10;
/// The items of a region end together.
const REGION_PARCEL: usize = 32 << 10;
/// The items of other constructs may end one by one, and the last must not hold much memory.
const LASTING_PARCEL: usize = 4 << 10;

/// The storage of a mapping or of a private item.
pub enum Block {
    Own(offload_sys::Block),
    /// A part of a parcel: the host data that the part stands for, and its offset.
    Part {
        parcel: Arc<Parcel>,
        host: usize,
        offset: u16,
        size: u16,
    },
}

pub struct Parcel {
    block: offload_sys::Block,
    is_exposed: AtomicBool,
}

impl Block {
    #[inline]
    pub fn allocation(&self) -> usize {
        match self {
            Self::Own(block) => block.address(),
            Self::Part { parcel, .. } => parcel.block.address(),
        }
    }

    /// Only `stream` may still have work on the block, unless the block is exposed.
    pub fn free(
        self,
        stream: &Stream,
        is_exposed: bool,
        annotation: Option<&Annotation>,
    ) -> Result<()> {
        let users = |is_exposed| {
            if is_exposed {
                Users::AnyStream
            } else {
                Users::Stream(stream)
            }
        };
        match self {
            Self::Own(block) => block.free(users(is_exposed)),
            Self::Part {
                parcel,
                host,
                offset,
                size,
            } => {
                let part = Span::new(parcel.block.address() + usize::from(offset), size.into());
                report(OFFLOAD_KIND_FREE, part, host, annotation, || {
                    parcel.is_exposed.fetch_or(is_exposed, Relaxed);
                    let last = Arc::into_inner(parcel);
                    last.map_or(Ok(()), |last| {
                        last.block.free(users(last.is_exposed.into_inner()))
                    })
                })
            }
        }
    }
}

/// Where the requests of one construct go, in their order.
#[derive(Default)]
pub struct Layout {
    /// For each request: its parcel's number and its offset there, unless it is too large.
    places: VecDeque<Option<(usize, usize)>>,
    parcels: Vec<Planned>,
    /// The parcel that is being handed out, with its number.
    current: Option<(usize, Arc<Parcel>)>,
}

struct Planned {
    size: usize,
    alignment: usize,
    items: usize,
    /// Items that have not been placed yet.
    left: usize,
}

impl Layout {
    #[inline(never)]
    pub fn of(requests: impl Iterator<Item = Request<Label>>, is_region: bool) -> Self {
        let capacity = if is_region {
            REGION_PARCEL
        } else {
            LASTING_PARCEL
        };
        let mut layout = Self::default();
        for request in requests {
            let size = request.host.size.saturating_add(request.padding);
            let place = (1..=SMALL_ITEM.min(capacity)).contains(&size).then(|| {
                let end_of =
                    |parcel: &Planned| parcel.size.next_multiple_of(request.alignment) + size;
                if layout
                    .parcels
                    .last()
                    .is_none_or(|last| end_of(last) > capacity)
                {
                    layout.parcels.push(Planned {
                        size: 0,
                        alignment: 1,
                        items: 0,
                        left: 0,
                    });
                }
                let number = layout.parcels.len() - 1;
                let parcel = &mut layout.parcels[number];
                (parcel.size, parcel.alignment) =
                    (end_of(parcel), parcel.alignment.max(request.alignment));
                (parcel.items, parcel.left) = (parcel.items + 1, parcel.left + 1);
                (number, parcel.size - size)
            });
            layout.places.push_back(place);
        }
        layout
    }

    pub fn is_empty(&self) -> bool {
        self.parcels.iter().all(|parcel| parcel.items == 1)
    }

    /// Gives the next request its part of a parcel, and the address of its data. None if the request
    /// is to have a block of its own.
    pub fn place(
        &mut self,
        device: Device,
        request: &Request<Label>,
        annotation: Option<&Annotation>,
    ) -> Result<Option<(Block, usize)>> {
        let place = self.places.pop_front().flatten();
        let Some((number, offset)) = place.filter(|&(number, _)| self.parcels[number].items > 1)
        else {
            return Ok(None);
        };
        let planned = &mut self.parcels[number];
        let parcel = match self.current.take() {
            Some((current, parcel)) if current == number => parcel,
            _ => {
                let block =
                    device.alloc_implicit(MemoryKind::Device, planned.size, planned.alignment)?;
                Arc::new(Parcel {
                    block,
                    is_exposed: AtomicBool::new(false),
                })
            }
        };
        planned.left -= 1;
        self.current = (planned.left != 0).then(|| (number, parcel.clone()));
        let (host, size) = (request.host.start, request.host.size + request.padding);
        let part = Span::new(parcel.block.address() + offset, size);
        report(OFFLOAD_KIND_ALLOC, part, host, annotation, || Ok(()))?;
        let block = Block::Part {
            parcel,
            host,
            offset: offset as u16,
            size: size as u16,
        };
        Ok(Some((block, part.start + request.padding)))
    }
}

/// Profilers hear of each part as a block. The parcel itself is implicit.
fn report(
    kind: u32,
    part: Span,
    host: usize,
    annotation: Option<&Annotation>,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let Some(annotation) = annotation else {
        return work();
    };
    let record = Record {
        kind,
        address: part.start as _,
        source: host as _,
        size: part.size as u64,
        ..annotation.record()
    };
    // SAFETY: the record's one pointer to follow is the location, which the annotation holds.
    unsafe { profiler::around(record, work) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_aligned_apart_and_within_their_parcels() {
        let mut random = fastrand::Rng::with_seed(28);
        for is_region in [false, true] {
            let requests = Vec::from_iter((0..2000).map(|_| Request {
                host: Span::new(0, random.usize(..1 << random.clone().u32(1..15))),
                alignment: 64 << random.u32(..7),
                padding: random.usize(..64),
                label: Label::default(),
            }));
            let layout = Layout::of(requests.iter().copied(), is_region);
            let mut ends = vec![0; layout.parcels.len()];
            for (request, place) in requests.iter().zip(&layout.places) {
                let Some((number, offset)) = *place else {
                    continue;
                };
                assert!(offset >= ends[number] && offset % request.alignment == 0);
                assert!(layout.parcels[number].alignment >= request.alignment);
                ends[number] = offset + request.padding + request.host.size;
            }
            let most = if is_region {
                REGION_PARCEL
            } else {
                LASTING_PARCEL
            };
            assert!(ends.len() > 20 && ends.iter().all(|&end| end <= most));
            assert!(
                ends.into_iter()
                    .eq(layout.parcels.iter().map(|parcel| parcel.size))
            );
        }
    }
}
