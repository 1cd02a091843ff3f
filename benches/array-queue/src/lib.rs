//! crossbeam's `ArrayQueue` as a pool, behind the C calls of `../peers.h`.

use std::ffi::c_int;

type Queue = crossbeam_queue::ArrayQueue<usize>;

#[unsafe(no_mangle)]
extern "C" fn array_queue_create(size: usize) -> Box<Queue> {
    // With room to spare, since a push can find a full queue while a pop is under way.
    let queue = Queue::new(2 * size);
    (0..size).for_each(|resource| _ = queue.push(resource));
    Box::new(queue)
}

#[unsafe(no_mangle)]
extern "C" fn array_queue_acquire(queue: &Queue, resource: &mut usize) -> c_int {
    queue.pop().map(|taken| *resource = taken).is_none().into()
}

#[unsafe(no_mangle)]
extern "C" fn array_queue_release(queue: &Queue, resource: usize) -> c_int {
    queue.push(resource).is_err().into()
}
