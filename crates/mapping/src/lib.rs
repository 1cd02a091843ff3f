//! OpenMP's data environment on one device: which host data has a copy there, and what constructs
//! do to it. This crate knows no compiler, driver or tool.
//!
//! A construct works in three steps. It plans under the locks of the [`Table`], all or nothing. It
//! allocates and copies through [`Memory`] with no lock held. Then it settles the mappings that it
//! has changed, and tells its [`Listener`]. Between the first step and the last, other constructs
//! wait only for a mapping that is being made or removed, or that they must copy too. Lookups
//! never wait.

mod enter;
mod event;
mod exit;
mod in_place;
mod item;
mod list;
mod listings;
mod mapping;
mod memory;
mod plan;
mod planner;
mod region;
mod shards;
mod stripes;
mod table;
mod update;
mod visit;

pub use event::{Direction, Event, Listener};
pub use item::{Attachment, Condition, Item, Label, MapKind, Role};
pub use list::List;
pub use mapping::{Storage, Summary};
pub use memory::{Memory, Request, Spent, Transfer};
pub use plan::Reentered;
pub use table::{Frozen, Table};
