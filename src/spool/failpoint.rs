//! Each step that creates, copies, renames, removes or syncs a delivery's file passes here first, so that tests
//! can fail each in turn.

use std::io;

#[cfg(not(test))]
#[inline(always)]
pub fn step(_: &str) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
pub fn step(verb: &str) -> io::Result<()> {
    CALLBACK.with_borrow_mut(|callback| callback.as_mut().map_or(Ok(()), |callback| callback(verb)))
}

/// Called before each file-system step of this thread, with the step's verb. An error makes the step fail.
#[cfg(test)]
pub type Callback = Box<dyn FnMut(&str) -> io::Result<()>>;

#[cfg(test)]
thread_local!(pub static CALLBACK: std::cell::RefCell<Option<Callback>> = const { std::cell::RefCell::new(None) });
