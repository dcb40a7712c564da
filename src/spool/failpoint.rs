//! Every step that changes the disk passes here first, so that tests can fail each in turn.

use std::io;

#[cfg(not(test))]
#[inline(always)]
pub fn step(_: &str) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
pub fn step(verb: &str) -> io::Result<()> {
    HOOK.with_borrow_mut(|hook| hook.as_mut().map_or(Ok(()), |hook| hook(verb)))
}

/// Called before each step of this thread, with what is about to be done.
#[cfg(test)]
pub type Hook = Box<dyn FnMut(&str) -> io::Result<()>>;

#[cfg(test)]
thread_local!(pub static HOOK: std::cell::RefCell<Option<Hook>> = const { std::cell::RefCell::new(None) });
