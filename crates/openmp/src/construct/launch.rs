//! The first half of a region: its items are mapped, and its kernel is launched.

use std::ptr;

use anyhow::Result;
use offload_mapping::{Item, MapKind, Memory, Role};
use offload_support::span::Span;
use offload_sys::Geometry;

use super::Construct;
use crate::device::{Device, Kernel};
use crate::dialect::Convention;
use crate::gpu::Request;
use crate::info::Topic;
use crate::listeners::Listeners;
use crate::queue::Queue;
use crate::sanitizer;
use crate::workspace::{Argument, Items};

/// The rare paths take a launch by value, so that the usual path need not store it.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub construct: &'a Construct,
    pub device: &'static Device,
    pub kernel: &'a Kernel,
    pub convention: Convention,
}

/// What a GPU's kernel needs beside its arguments.
struct Shape {
    geometry: Geometry,
    environment: Argument,
}

impl Launch<'_> {
    /// For a plain kernel. A failure leaves nothing mapped.
    #[inline(always)]
    pub fn run_plainly(
        self,
        queue: &mut Queue,
        items: &mut Items,
        listeners: &Listeners,
    ) -> Result<()> {
        self.enter(queue, items, listeners)?;
        let launched = self.launch(queue, None, items.point_to_values(&Argument::Literal(0)));
        launched.map_err(|error| self.construct.abandon(self.device, queue, items, error))
    }

    /// For any kernel. A failure leaves nothing mapped. `words` last until the region is over.
    #[inline(never)]
    pub fn run(
        self,
        request: Request,
        queue: &mut Queue,
        items: &mut Items,
        words: &mut [usize; 2],
        listeners: &Listeners,
    ) -> Result<()> {
        let shape = self.shape(&request, queue, items, words)?;
        self.enter(queue, items, listeners)?;
        let launched = self.launch_in_full(&request, queue, items, shape);
        launched.map_err(|error| self.construct.abandon(self.device, queue, items, error))
    }

    #[inline(always)]
    fn enter(self, queue: &mut Queue, items: &mut Items, listeners: &Listeners) -> Result<()> {
        self.device.table.enter(&mut items.list, queue, listeners)?;
        Topic::Launches.tell(self.device.number(), move || {
            let name = self.kernel.name.to_string_lossy();
            format!("launching {name}{}", self.construct.label.at_place())
        });
        Ok(())
    }

    /// `pointers` are the addresses of the launch environment and then of the clauses' values.
    #[inline(always)]
    fn launch(
        &self,
        queue: &mut Queue,
        geometry: Option<&Geometry>,
        pointers: &[usize],
    ) -> Result<()> {
        self.convention.pass(
            pointers,
            // SAFETY: the clauses have listed these values for this kernel.
            #[inline(always)]
            |arguments| unsafe { queue.launch(self.kernel.handle, geometry, arguments) },
        )
    }

    /// The launch environment is a private item. Only a reduction across teams reads it, and finds
    /// there two counters of zero and the address of a buffer.
    fn shape(
        self,
        request: &Request,
        queue: &mut Queue,
        items: &mut Items,
        words: &mut [usize; 2],
    ) -> Result<Option<Shape>> {
        const UNUSED: usize = usize::MAX;
        let Some((gpu, profile)) = self.device.gpu.as_ref().zip(self.kernel.profile.as_ref())
        else {
            return Ok(None);
        };
        let (geometry, mut environment) =
            (gpu.geometry(profile, request)?, Argument::Literal(UNUSED));
        if let Some(buffer_size) = profile.reduction_buffer_size() {
            *words = [0, queue.scratch(buffer_size)?];
            let (data, label) = (
                Span::of(words),
                self.construct.label.named(Default::default()),
            );
            let item = Item {
                data,
                base: data.start,
                kind: MapKind::TO,
                role: Role::Private,
                label,
            };
            // SAFETY: the words last until the region is over.
            environment = Argument::Item(unsafe { items.list.push(item) });
        }
        Ok(Some(Shape {
            geometry,
            environment,
        }))
    }

    /// For a kernel that runs on a GPU, has a league to start, takes turns, or is sanitized.
    fn launch_in_full(
        self,
        request: &Request,
        queue: &mut Queue,
        items: &mut Items,
        shape: Option<Shape>,
    ) -> Result<()> {
        let (kernel, geometry) = (self.kernel, shape.as_ref().map(|shape| &shape.geometry));
        let environment = shape
            .as_ref()
            .map_or(Argument::Literal(0), |shape| shape.environment);
        // A variable's home may have been among the copies so far.
        let turn = (kernel.shares_variables)
            .then(|| queue.wait().and_then(|()| self.device.take_turn(kernel)));
        let turn = turn.transpose()?;
        if let Some(profile) = &kernel.profile
            && let Some(attendance) = profile.attend()?
        {
            queue.hold_until_wait(attendance)?;
        }
        if kernel.league.is_some() || sanitizer::is_on() {
            let arguments = [&environment].into_iter().chain(&items.arguments);
            self.launch_with_copies(
                request,
                queue,
                geometry,
                &Vec::from_iter(arguments.map(|own| *items.value(own))),
            )?;
        } else {
            self.launch(queue, geometry, items.point_to_values(&environment))?;
        }
        match turn {
            // The merge may change what a prefetch would have read.
            Some(turn) => queue.wait().and_then(|()| turn.merge()),
            None if geometry.is_some() => items.list.prefetch(queue),
            None => Ok(()),
        }
    }

    /// A league and the sanitizer need the launch environment and the values side by side.
    fn launch_with_copies(
        &self,
        request: &Request,
        queue: &mut Queue,
        geometry: Option<&Geometry>,
        values: &[usize],
    ) -> Result<()> {
        let pointers = Vec::from_iter(
            values
                .iter()
                .map(|value| ptr::from_ref(value).expose_provenance()),
        );
        if sanitizer::is_on() {
            sanitizer::enter_region(&self.construct.label, values, &pointers);
        }
        match self.kernel.league {
            Some(league) => league.pass(request, &values[1..], |pointers| {
                self.launch(queue, None, pointers)
            }),
            None => self.launch(queue, geometry, &pointers),
        }
    }
}
