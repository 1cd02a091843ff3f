//! The idle blocks that were freed last, in stacks by class.

use std::mem;

use super::arena::Block;
use super::class::Class;
use super::place_of;

const STACKS: usize = 64;

/// Most blocks are wanted again soon, and so never reach a shelf. Classes may share a stack.
pub struct Latest([Option<Box<Block>>; STACKS]);

impl Default for Latest {
    fn default() -> Self {
        Self([const { None }; STACKS])
    }
}

impl Latest {
    #[inline(always)]
    fn top(&mut self, class: Class) -> &mut Option<Box<Block>> {
        &mut self.0[place_of::<STACKS>(class.bits())]
    }

    #[inline(always)]
    pub fn push(&mut self, class: Class, mut block: Box<Block>) {
        let top = self.top(class);
        // Both old values are `None`, and to forget them saves the code that would drop a block.
        mem::forget(mem::replace(&mut block.below, top.take()));
        mem::forget(top.replace(block));
    }

    /// The top of the class's stack, unless that is of another class.
    #[inline(always)]
    pub fn pop(&mut self, class: Class) -> Option<Box<Block>> {
        let top = self.top(class);
        let mut block = top.take_if(|block| block.class == Some(class))?;
        mem::swap(top, &mut block.below);
        Some(block)
    }

    /// Empties the stack that a class uses. The oldest block comes first.
    pub fn drain_stack(&mut self, class: Class) -> impl Iterator<Item = Box<Block>> + use<> {
        oldest_first(self.top(class).take())
    }

    /// Empties all stacks. Within a class, the oldest block comes first.
    pub fn drain(&mut self) -> impl Iterator<Item = Box<Block>> + use<> {
        mem::take(self).0.into_iter().flat_map(oldest_first)
    }
}

fn oldest_first(mut stack: Option<Box<Block>>) -> impl Iterator<Item = Box<Block>> {
    let mut reversed = None;
    while let Some(mut block) = stack {
        stack = mem::replace(&mut block.below, reversed);
        reversed = Some(block);
    }
    std::iter::from_fn(move || {
        let mut block = reversed.take()?;
        reversed = block.below.take();
        Some(block)
    })
}
